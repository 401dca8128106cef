// What somebody who watches the links between two daemons can read.
#include "tests/harness/bytes.hpp"
#include "tests/harness/capture.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

constexpr std::string_view kPrivate = "private!";
constexpr std::size_t kLongestPrivate = 4 * kMiB;

/// Moves the text in each way that data can travel between two nodes.
void move_private_text(Job& job) {
  const auto heap = job.allocate<Byte>(3 * kLongestPrivate, Memory::host);
  Bytes text;
  while (text.size() < kLongestPrivate) text.insert(text.end(), kPrivate.begin(), kPrivate.end());
  write_plainly(heap.data(), text);
  job.barrier();
  for (const std::size_t bytes : {kPrivate.size(), std::size_t{4000}, kLongestPrivate}) {
    if (job.rank() != 0) break;
    job.put_nbi(&heap[kLongestPrivate], heap.data(), bytes, 1);
    job.quiet();
    job.get(&heap[2 * kLongestPrivate], &heap[kLongestPrivate], bytes, 1);
    EXPECT_TRUE(std::equal(text.data(), text.data() + bytes, &heap[2 * kLongestPrivate]));
  }
  job.world().run(broadcast(text.data(), text.data(), 1000, 1));
  job.barrier();
}

class SealedData : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    netns_.emplace(2);
    ASSERT_EQ(run_program({"farheap", "certs", scratch_.path("tls"), "node-0", "node-1"}).code, 0);
  }

  /// Each node gets its own flag.
  Cluster start(const std::array<std::string, 2>& flags) const {
    return Cluster(2, {"--transport=" + GetParam(), "--interface=nic0"}, "farheapd",
                   [&](int node, cli::Launch& launch) {
                     netns_->hosting()(node, launch);
                     launch.command.push_back(flags.at(node));
                     launch.variables["FARHEAP_INSECURE"] = "";
                     launch.variables["FARHEAP_SECRET_FILE"] = "";
                     launch.variables["FARHEAP_TLS_DIR"] = scratch_.path(cat("tls/node-", node));
                   });
  }

  bool shows_private_text(const Cluster& cluster) const {
    const Capture capture(*netns_, 0, "nic0");
    cluster.run(2, move_private_text);
    const std::string packets = capture.take();
    EXPECT_GT(packets.size(), 2 * kLongestPrivate);
    return packets.find(kPrivate) != std::string::npos;
  }

  Scratch scratch_;
  std::optional<NetnsCluster> netns_;
};

TEST_P(SealedData, IsTheDefaultWithTlsWhateverTheThreadsAndTheSettingBulk) {
  for (const char* flag : {"--tcp-threads=2", "--bulk=rma"}) {
    const Cluster cluster = start({flag, flag});
    EXPECT_FALSE(shows_private_text(cluster)) << flag;
    const Json status = status_of(cluster);
    EXPECT_EQ(status["sealed"], true);
    EXPECT_EQ(status["rejected_frames"], 0);
  }
}

TEST_P(SealedData, CanBeTurnedOffAndStatusThenSaysSo) {
  const Cluster cluster = start({"--seal-data=false", "--seal-data=false"});
  EXPECT_TRUE(shows_private_text(cluster));
  expect_words(run_program({"farheap", "status", "--socket", cluster.socket(0)}).out,
               {"not encrypted: the setting seal_data is false"});
}

TEST_P(SealedData, IsNeverGivenUpForANodeThatDoesNotSeal) {
  const Cluster cluster = start({"--seal-data=true", "--seal-data=false"});
  auto ranks = cluster.start(2, [](const Options& options) {
    expect_error(FARHEAP_INCOMPATIBLE, {"with seal_data and node node-1"}, [&] { join(options); });
  });
  expect_success(ranks);
}

INSTANTIATE_TEST_SUITE_P(Over, SealedData, ::testing::Values("ucx", "libfabric"), own_name);

}  // namespace
}  // namespace farheap::testing
