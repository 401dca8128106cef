// Daemons that start before their links are up.
#include "daemon/network/late_links.hpp"

#include <fcntl.h>

#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

TEST(LateLink, IsAwaitedIfItIsNamedOrIsComingUpAfterABoot) {
  const std::vector<topology::Nic> nics{{.name = "eth0", .medium = Medium::tcp, .is_up = true},
                                        {.name = "mlx5_0", .medium = Medium::verbs, .is_coming_up = true},
                                        {.name = "mlx5_1", .medium = Medium::verbs},
                                        {.name = "mlx5_2", .medium = Medium::verbs, .is_up = true}};
  EXPECT_EQ(daemon::find_awaited_nics(nics, "", 30s), "mlx5_0");
  EXPECT_EQ(daemon::find_awaited_nics(nics, "", 1h), "");
  EXPECT_EQ(daemon::find_awaited_nics(nics, "mlx5_0,mlx5_1", 1h), "mlx5_0, mlx5_1");
  EXPECT_EQ(daemon::find_awaited_nics(nics, "mlx5_0,mlx5_2", 30s), "");
  EXPECT_EQ(daemon::find_awaited_nics(nics, "eth0", 30s), "");
}

class LateLinks : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_NAMESPACES();
    netns_.emplace(2);
    for (const int node : {0, 1}) {
      for (const int nic : {0, 1}) netns_->cut(node, nic, NetnsCluster::Cut::cable);
    }
  }

  void restore_first_nics() const {
    for (const int node : {0, 1}) netns_->restore(node, 0);
  }

  Scratch scratch_;
  Descriptor log_{open(scratch_.path("log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)};
  std::optional<NetnsCluster> netns_;
};

TEST_F(LateLinks, ADaemonWaitsForTheNicThatItWasToldToUse) {
  cli::Process cable(checked([&] {
    EXPECT_TRUE(eventually(
        [&] { return read_file(scratch_.path("log")).find("for the link of nic0") != std::string::npos; }));
    restore_first_nics();
  }));
  const Cluster cluster(2, {"--interface=nic0", "--log=warning"}, "farheapd",
                        [&](int node, cli::Launch& launch) {
                          netns_->hosting()(node, launch);
                          launch.descriptors[STDERR_FILENO] = log_.get();
                        });
  expect_success(cable);
  cluster.run(2, go_round_once);
}

TEST_F(LateLinks, ItGivesUpAfterTheSettingLinkWait) {
  cli::Launch launch{{cli::sibling_program("farheapd"), "--interface=nic0", "--link-wait=300ms",
                      "--secret-file", scratch_.write("secret", std::string(32, 's'))}};
  netns_->hosting()(0, launch);
  launch.descriptors[STDERR_FILENO] = log_.get();
  EXPECT_EQ(cli::Process(launch).wait(kTestTimeout).value_or(cli::Exit{}).code, 1);
  expect_words(read_file(scratch_.path("log")), {"waiting up to 300", "the link of nic0 is down"});
}

TEST_F(LateLinks, ABetterNicIsTakenOnceNoJobRuns) {
  const Cluster cluster(2, {"--restart-grace=60s", "--heartbeat-limit=2s"}, "farheapd",
                        [&](int node, cli::Launch& launch) {
                          netns_->hosting()(node, launch);
                          launch.variables["FARHEAP_LISTEN"] = netns_->control_host(node) + ":7480";
                        });
  EXPECT_EQ(status_of(cluster)["interface"], "control");
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    Ring(job, 64 * kKiB).go_round_until(scratch_.path("going"), scratch_.path("stop"));
    job.leave();
  });
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(scratch_.path("going")); }));
  restore_first_nics();
  const auto status_has = [&](int node, std::string_view words) {
    const Outcome status = run_program({"farheap", "status", "--socket", cluster.socket(node)});
    return status.out.find(words) != std::string::npos;
  };
  for (const int node : {0, 1})
    EXPECT_TRUE(eventually([&] { return status_has(node, "nic0 came up after the daemon had started"); }));
  EXPECT_EQ(status_of(cluster)["interface"], "control");
  scratch_.write("stop", "");
  expect_success(ranks);

  for (const int node : {0, 1}) EXPECT_TRUE(eventually([&] { return status_has(node, " on nic0"); }, 200ms));
  EXPECT_TRUE(eventually([&] { return status_of(cluster)["nodes"].size() == 2; }, 200ms));
  cluster.run(2, go_round_once);
  EXPECT_GT(sent_by(explain(cluster)["ranks"][0])["nic0"], 8 * kMiB);
}

}  // namespace
}  // namespace farheap::testing
