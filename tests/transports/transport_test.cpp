// The choice of a transport and of its library, and what its memory registrations let a peer do.
#include "transports/factory/open_transport.hpp"

#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include "common/environment.hpp"
#include "common/mapping.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

/// What a daemon that cannot start says.
std::string refusal(std::vector<std::string> flags) {
  const Scratch scratch;
  flags.insert(flags.begin(), {"farheapd", "--socket", scratch.path("socket"), "--listen=127.0.0.1:0",
                               "--secret-file", scratch.write("secret", std::string(32, 's'))});
  const Outcome outcome = run_program(flags);
  EXPECT_NE(outcome.code, 0);
  return outcome.err;
}

TEST(Transports, OverTcpAutoTakesLibfabricAndExposesNoMemory) {
  const Json status = status_of(Cluster(2));
  expect_words(status["transport"], {"libfabric", "tcp"});
  EXPECT_EQ(status["interface"], "lo");
  EXPECT_EQ(status["host_bulk"], "messages: TCP has no RDMA");
}

TEST(Transports, AutoSaysWhyItPassedOneOver) {
  const Cluster cluster(2, {}, "farheapd",
                        [](int, cli::Launch& launch) { launch.variables["FI_PROVIDER"] = "udp"; });
  cluster.run(2, go_round_once);
  const Json status = status_of(cluster);
  expect_words(status["transport"], {"ucx"});
  expect_words(status["passed_over"].at(0), {"has no tcp provider", "on lo"});
}

TEST(Transports, TwoThatCannotTalkSayWhy) {
  const Cluster cluster(2, {}, "farheapd", [](int node, cli::Launch& launch) {
    launch.command.emplace_back(node == 0 ? "--transport=ucx" : "--transport=libfabric");
  });
  auto ranks = cluster.start(2, [](const Options& options) {
    expect_error(FARHEAP_INCOMPATIBLE, {"node node-0 speaks ucx over tcp", "node node-1 libfabric over tcp"},
                 [&] { join(options); });
  });
  expect_success(ranks);
}

TEST(Transports, ASitesOwnBuildIsLoadedAndNamed) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("lib64"));
  const std::filesystem::path usual = status_of(Cluster(2))["library"].get<std::string>();
  std::filesystem::copy_file(usual, scratch.path("lib64/libfabric.so.1"));
  const Cluster cluster(
      2, {"--libfabric-library", scratch.path("")}, "farheapd", [&](int, cli::Launch& launch) {
        launch.variables["LD_LIBRARY_PATH"] = usual.parent_path();  // for what it needs in turn
      });
  cluster.run(2, go_round_once);
  EXPECT_EQ(status_of(cluster)["library"], scratch.path("lib64/libfabric.so.1"));

  expect_words(refusal({"--transport=ucx", "--ucx-library", scratch.path("")}),
               {"ucx_library", "no libucp.so.0"});
  expect_words(refusal({"--transport=ucx", "--ucx-library", usual}), {"has no ucp_", "another library"});
  expect_words(refusal({"--libfabric-library", scratch.write("text", "")}),
               {"cannot load", "libfabric_library"});
}

TEST(Transports, AMistakenNicOrRangeOfPortsIsNamed) {
  expect_words(refusal({"--insecure", "--interface=lo0"}), {"interface: there is no NIC 'lo0'", "lo"});
  expect_words(refusal({"--data-ports=9000"}), {"FIRST-LAST"});
  expect_words(refusal({"--workers=2", "--data-ports=29999-29999"}),
               {"data_ports (29999-29999) must have 2 free on lo"});
  expect_words(refusal({"--transport=ucx", "--workers=3", "--data-ports=29997-29998"}),
               {"data_ports (29997-29998) must have 3 free on lo"});
  expect_words(refusal({"--tcp-threads=4", "--data-ports=29997-29998"}),
               {"data_ports (29997-29998) must have 5 free on lo"});
}

/// Uses the NICs of FARHEAP_TEST_INTERFACE, if that is set.
Cluster rndv_cluster(const std::string& transport) {
  return Cluster(2, {"--transport", transport, "--bulk=rma", "--insecure", "--interface",
                     variable("FARHEAP_TEST_INTERFACE").value_or("lo")});
}

class RndvTransfers : public ::testing::TestWithParam<std::string> {};

TEST_P(RndvTransfers, OfARankThatDiesBreakNoLinkOfAnotherJob) {
  const Cluster cluster = rndv_cluster(GetParam());
  const Scratch scratch;
  auto bystanders = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    Ring(job, kMiB).go_round_until(scratch.path("going"), scratch.path("stop"));
  });
  EXPECT_TRUE(eventually([&] { return std::filesystem::exists(scratch.path("going")); }));
  for (int round = 0; round < 3; ++round) {
    auto victims = cluster.start(2, [&](Options options) {
      options.name = cat("victim", round);
      expect_error(FARHEAP_JOB_FAILED, {"rank 0", "disconnected"}, [&] {
        Job job = join(options);
        const auto heap = job.allocate<Byte>(32 * kMiB, Memory::host);
        job.barrier();
        job.put_nbi(heap.data(), heap.data(), 16 * kMiB, 1 - job.rank());
        job.get_nbi(heap.data() + 16 * kMiB, heap.data(), 16 * kMiB, 1 - job.rank());
        if (job.rank() == 0) raise(SIGKILL);
        job.barrier();
      });
    });
    expect_success(victims[1]);
  }
  scratch.write("stop", "");
  expect_success(bystanders);
}

INSTANTIATE_TEST_SUITE_P(Over, RndvTransfers, ::testing::Values("ucx", "libfabric"), own_name);

/// A peer of ours does RMA on a registration with the key and the range that `tamper` leaves. Returns whether
/// that worked.
bool can_write(const std::function<void(Rma&)>& tamper) {
  BufferPool pool(64 * kKiB);
  const TransportRequest request{.library = Library::libfabric,
                                 .library_path = variable("FARHEAP_LIBFABRIC_LIBRARY").value_or(""),
                                 .medium = Medium::tcp,
                                 .nic = "lo",
                                 .host = "127.0.0.1",
                                 .rma = true};
  std::vector<std::byte> memory(8192);
  const auto owner = open_transport(request, pool);
  const auto peer = open_transport(request, pool);
  const auto registration = owner->register_memory({std::span(memory).first(4096)});
  const auto endpoint = peer->connect(owner->address());

  const auto rma = std::make_shared<Rma>(Rma{.staging = pool.take(16),
                                             .remote = registration->address_of(&memory[4080]),
                                             .key = std::string(registration->key())});
  rma->local = {rma->staging.data(), 16};
  std::ranges::fill(rma->local, std::byte{1});
  tamper(*rma);
  std::vector<Buffer> arrivals;
  EXPECT_TRUE(eventually([&] {
    if (rma->state == Rma::State::waiting) endpoint->try_start(rma);
    owner->progress(arrivals);
    peer->progress(arrivals);
    return rma->state >= Rma::State::done;
  }));
  const bool is_done = rma->state == Rma::State::done;
  EXPECT_EQ(std::ranges::count(memory, std::byte{1}), is_done ? 16 : 0);
  return is_done;
}

TEST(NicRegistrations, OfLibfabricHaveRandomKeysAndBounds) {
  cli::Process process(checked([] {
    std::array<std::uint64_t, 2> keys{};
    for (std::uint64_t& key : keys)
      EXPECT_TRUE(can_write([&](Rma& rma) { std::memcpy(&key, rma.key.data(), sizeof key); }));
    EXPECT_NE(keys[0] >> 32U, keys[1] >> 32U);
    EXPECT_FALSE(can_write([](Rma& rma) { rma.key[0] ^= 1; }));
    EXPECT_FALSE(can_write([](Rma& rma) { ++rma.remote; }));
  }));
  expect_success(process);
}

/// FARHEAP_TEST_RDMA_HOST is an address of this machine, on which daemons may listen, with RDMA devices
/// beside it.
class Rdma : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!variable("FARHEAP_TEST_RDMA_HOST"))
      GTEST_SKIP() << "there is no RDMA device; see `tools/dev test-rdma`";
  }

  static void listen_beyond_loopback(int /*node*/, cli::Launch& launch) {
    launch.variables["FARHEAP_LISTEN"] = variable("FARHEAP_TEST_RDMA_HOST").value_or("") + ":0";
    launch.variables["FARHEAP_INSECURE"] = "true";
  }
};

TEST_F(Rdma, AutoPrefersItAndStripesRma) {
  const Cluster cluster(2, {}, "farheapd", listen_beyond_loopback);
  expect_words(status_of(cluster)["transport"], {"verbs"});
  cluster.run(2, [](Job& job) {
    for (int round = 0; round < 3; ++round) go_round_once(job);  // in space that is zeroed and used again
  });
  const Json rank = explain(cluster)["ranks"][0];
  EXPECT_EQ(rank["peers"][0]["rma_bytes"], 48 * kMiB);
  EXPECT_EQ(rank["links"].size(), rank["nics"].size());
}

TEST_F(Rdma, ASparseFileLargerThanTheHostIsNotPinned) {
  Cluster(2, {}, "farheapd", listen_beyond_loopback).run(2, [](Job& job) {
    const Descriptor file = create_sealed_memory("sparse", 512 * kGiB);
    const Mapping sparse = Mapping::shared(file, 512 * kGiB);
    job.register_memory(sparse.data(), sparse.size()).deregister();
    struct stat status {};
    fstat(file.get(), &status);
    EXPECT_EQ(status.st_blocks, 0);
  });
}

TEST_F(Rdma, MemoryBeyondTheMemlockLimitGoesInMessagesAndSaysSo) {
  const Cluster cluster(2, {"--transport=libfabric"}, "farheapd", [](int node, cli::Launch& launch) {
    listen_beyond_loopback(node, launch);
    launch.command.insert(launch.command.begin(),
                          {"prlimit", cat("--memlock=", 256 * kMiB), "setpriv", "--bounding-set=-ipc_lock"});
  });
  cluster.run(2, [](Job& job) {
    const auto heap = job.allocate<Byte>(300 * kMiB, Memory::host);
    write_plainly(heap.data(), noise(kMiB, job.rank()));
    job.put(heap.data() + kMiB, heap.data(), kMiB, 1 - job.rank());
    job.barrier();
    expect_bytes(heap.data() + kMiB, noise(kMiB, 1 - job.rank()), "the put");
  });
  expect_words(explain(cluster)["ranks"][0]["host_bulk"],
               {"messages: ", "memlock limit is 256 MiB", "LimitMEMLOCK"});
}

}  // namespace
}  // namespace farheap::testing
