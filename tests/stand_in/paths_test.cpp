// Jobs and regions on the kinds of node that people have.
#include <numeric>

#include "tests/stand_in/described_node.hpp"
#include "tests/stand_in/driver/node.hpp"

namespace farheap::testing {
namespace {

class GpuNodes : public DescribedNode {
 protected:
  /// Expects a job to map the GPUs as the rows say, and to work.
  static void expect_paths(const Cluster& cluster, const std::vector<std::string>& rows) {
    run_on_gpus(cluster, static_cast<int>(rows.size()), [&](Job& job) {
      EXPECT_EQ(mapped_ranks(job), rows[job.rank()]);
      expect_traffic_to_arrive(job);
    });
  }

  /// Opens the region on that GPU, writes to it, and returns whether it was mapped.
  static bool write_region_from(const Cluster& cluster, cuda::Ordinal gpu) {
    choose_gpu(gpu);
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region region = endpoint.open("weights");
    region.put(0, noise(5000, gpu).data(), 5000);
    EXPECT_EQ(read_whole(region), noise(5000, gpu));
    return region.data<Byte>() != nullptr;
  }

  static void publish_region_on(const Cluster& cluster, cuda::Ordinal gpu) {
    in_process([&] {
      choose_gpu(gpu);
      publish_noise(attach_to(cluster, 0), "weights", 5000, Memory::gpu);
    });
  }
};

TEST_F(GpuNodes, WithAnNvswitchEveryPairIsDirect) {
  describe("nvswitch");
  expect_paths(Cluster(1), std::vector<std::string>(8, "MMMMMMMM"));
}

TEST_F(GpuNodes, PcieOfAnUnknownKindIsNotTrusted) {
  describe("pcie_islands");
  expect_paths(Cluster(1), {"M...", ".M..", "..M.", "...M"});
}

TEST_F(GpuNodes, TwoPcieIslandsAreMappedWithinEach) {
  describe("pcie_islands");
  const Cluster cluster(1, {"--gpu-peers=all"});
  expect_paths(cluster, {"MM..", "MM..", "..MM", "..MM"});
  expect_words(explain(cluster), {"GPU 0 has no peer access to GPU 2"});
}

TEST_F(GpuNodes, AccessInOneDirectionIsUsedInThatDirection) {
  describe_links({"-NP", ".-N", "N.-"});
  expect_paths(Cluster(1, {"--gpu-peers=all"}), {"MMM", ".MM", "M.M"});
}

TEST_F(GpuNodes, TwoNodesOfSeveralGpusWorkTogether) {
  describe("nvswitch");
  expect_paths(Cluster(2), {"MM..", "MM..", "..MM", "..MM"});
}

TEST_F(GpuNodes, WithTenGpusThePairsPastTheLimitOfPeersAreProxied) {
  describe("ten_gpus");
  const Cluster cluster(1, {"--gpu-peers=all"});
  run_on_gpus(cluster, 10, [](Job& job) {
    std::ptrdiff_t peers = std::ranges::count(mapped_ranks(job), 'M') - 1;
    EXPECT_LE(peers, 8);
    job.world().run(all_reduce(&peers, &peers, 1, Reduce::sum));
    EXPECT_GE(peers, 9 * 8);
    expect_traffic_to_arrive(job);
  });
  expect_words(explain(cluster), {"could not become a peer", "too many peers"});
}

TEST_F(GpuNodes, JobsOnOtherGpusUseUpNoPeers) {
  describe("ten_gpus", {{"peer_limit", 1}});
  const Cluster cluster(1, {"--gpu-peers=all"});
  publish_region_on(cluster, 5);
  expect_paths(cluster, {"MM", "MM"});
}

TEST_F(GpuNodes, RanksInContainersOfOneGpuUseTheProxy) {
  describe("nvswitch");
  const Cluster cluster(1);
  std::deque<cli::Process> ranks = cluster.start(3, [](const Options& options) {
    setenv(stand_in::kContainerVariable, options.rank == 2 ? "2,0" : cat(options.rank).c_str(), 1);
    run_rank(options, [](Job& job) {
      EXPECT_EQ(mapped_ranks(job), std::vector({"M..", ".M.", "M.M"}).at(job.rank()));
      choose_gpu(0);
      expect_traffic_to_arrive(job);
      const auto grown = job.allocate<Byte>(100 * kMiB, Memory::gpu);
      job.put(&grown[99 * kMiB], noise(100, 1).data(), 100, (job.rank() + 1) % job.size());
      job.barrier();
      expect_bytes(&grown[99 * kMiB], noise(100, 1), "a later chunk");
    });
  });
  expect_success(ranks);
  expect_words(explain(cluster), {"the rank cannot import GPU memory", "container"});
}

TEST_F(GpuNodes, ALinkThatLosesWritesIsFoundBeforeAnyJobUsesIt) {
  describe_links({"-DP", "P-P", "PP-"});
  const Cluster cluster(1, {"--gpu-peers=all"});
  expect_paths(cluster, {"M.M", "MMM", "MMM"});
  expect_words(explain(cluster), {"the link from GPU 0 to GPU 1 corrupted", "IOMMU"});
}

TEST_F(GpuNodes, ARegionIsNotMappedOverALinkThatLosesWrites) {
  describe_links({"-PP", "D-P", "PP-"});
  const Cluster cluster(1, {"--gpu-peers=all"});
  publish_region_on(cluster, 0);
  in_process([&] { EXPECT_FALSE(write_region_from(cluster, 1)); });
  in_process([&] { EXPECT_TRUE(write_region_from(cluster, 2)); });
}

TEST_F(GpuNodes, ARegionIsNotMappedOverAnUntrustedLink) {
  describe("pcie_islands");
  const Cluster cluster(1);
  publish_region_on(cluster, 0);
  in_process([&] { EXPECT_FALSE(write_region_from(cluster, 1)); });
}

TEST_F(GpuNodes, AProcessThatHasChosenNoGpuMapsARegionOnTheRegionsGpu) {
  describe("pcie_islands");
  const Cluster cluster(1);
  publish_region_on(cluster, 3);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region region = endpoint.open("weights");
    EXPECT_TRUE(choose_gpu(3).can_address(region.data<Byte>()));
    expect_noise(region);
  });
}

TEST_F(GpuNodes, ASickGpuDoesNotCloseTheOthers) {
  describe("nvswitch", {{"sick_gpus", {5}}});
  expect_paths(Cluster(1), {"MM", "MM"});
}

TEST_F(GpuNodes, APathThatARestartedDaemonWouldChooseOtherwiseNeverChanges) {
  describe("pcie_islands");
  for (const bool starts_direct : {false, true}) {
    const auto flags = [](bool is_direct) { return is_direct ? "--gpu-peers=all" : "--gpu-peers=nvlink"; };
    Cluster cluster(1, {"--restart-grace=60s", flags(starts_direct)});
    const std::string ready = folder_.path(cat("ready", starts_direct));
    std::deque<cli::Process> ranks = cluster.start(2, [&](const Options& options) {
      choose_gpu(options.rank);
      Job job = join(options);
      const auto first = job.allocate<Byte>(100, Memory::gpu);
      job.barrier();
      if (job.rank() == 0) std::filesystem::create_directory(ready);
      eventually([&] { return std::filesystem::exists(ready + "/restarted"); });
      const auto second = job.allocate<Byte>(100 * kMiB, Memory::gpu);
      EXPECT_EQ(job.peer_pointer(second.data(), 1 - job.rank()) != nullptr, starts_direct);
      for (Byte* place : {first.data(), second.data()})
        job.put(place, noise(100, 1).data(), 100, 1 - job.rank());
      job.barrier();
      for (Byte* place : {first.data(), second.data()}) expect_bytes(place, noise(100, 1), "a chunk");
      job.leave();
    });
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(ready); }));
    cluster.end_daemon(0);
    cluster.revive(0, [&](int, cli::Launch& launch) { launch.command.back() = flags(!starts_direct); });
    std::filesystem::create_directory(ready + "/restarted");
    expect_success(ranks);
  }
}

TEST_F(GpuNodes, AJobFailsIfARestartedDaemonFindsThatItsLinkLosesWrites) {
  describe_links({"-P", "P-"});
  Cluster cluster(1, {"--restart-grace=60s", "--gpu-peers=all"});
  const std::string ready = folder_.path("ready");
  std::deque<cli::Process> ranks = cluster.start(2, [&](const Options& options) {
    choose_gpu(options.rank);
    Job job = join(options);
    const Counter never = job.counter(Memory::gpu);
    job.barrier();
    if (job.rank() == 0) std::filesystem::create_directory(ready);
    expect_error(FARHEAP_JOB_FAILED, {"has used a faulty link", "corrupted"},
                 [&] { job.wait(never, 1, 30s); });
  });
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(ready); }));
  cluster.end_daemon(0);
  describe_links({"-D", "P-"});
  cluster.revive(0);
  expect_success(ranks);
}

TEST_F(GpuNodes, LongReductionsWorkAcrossIslands) {
  describe("pcie_islands", {{"loads_kernels", false}});
  run_on_gpus(Cluster(1, {"--gpu-peers=all"}), 4, [](Job& job) {
    std::vector<int> values(500'000);
    std::iota(values.begin(), values.end(), job.rank());
    const auto data = job.allocate<int>(values.size(), Memory::gpu);
    job.put(data.data(), values.data(), values.size(), job.rank());
    job.world().run(all_reduce(data.data(), data.data(), values.size(), Reduce::sum));
    job.get(values.data(), data.data(), values.size(), job.rank());
    for (int i = 0; i < std::ssize(values); ++i) ASSERT_EQ(values[i], 4 * i + 6);
  });
}

TEST_F(GpuNodes, ASplitByGpuAccessGivesRanksThatAllMapEachOther) {
  describe_links({"-NN..", "N-.N.", "NN-N.", "..N-.", "....-"});
  run_on_gpus(Cluster(1), 5, [](Job& job) {
    const Team island = job.world().split_by_gpu_access();
    std::string members;
    for (int rank = 0; rank < island.size(); ++rank) members += cat(island.job_rank(rank));
    EXPECT_EQ(members, std::vector({"01", "01", "23", "23", "4"}).at(job.rank()));
    island.run(barrier());
  });
}

TEST_F(GpuNodes, TheOverrideForTestsTakesLinksAway) {
  describe("nvswitch");
  const Cluster cluster(1, {}, "farheapd", [](int, cli::Launch& launch) {
    launch.variables["FARHEAP_TEST_GPU_LINKS"] = "-P,.-";
  });
  expect_paths(cluster, {"MMM", ".M.", "MMM"});
  const Outcome bad =
      run_program({"farheapd", "--socket=" + folder_.path("socket")}, {{"FARHEAP_TEST_GPU_LINKS", "-P,."}});
  EXPECT_EQ(bad.code, 2);
  expect_words(bad.err, {"FARHEAP_TEST_GPU_LINKS has the row '.'"});
}

}  // namespace
}  // namespace farheap::testing
