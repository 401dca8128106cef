// Which GPU a rank has, buffers that are on another, and GPUs and drivers that lack something.
#include "common/cuda/memory.hpp"
#include "tests/stand_in/described_node.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" farheap::cuda::Result cuMemAllocManaged(void** address, std::size_t bytes, unsigned flags);

namespace farheap::testing {
namespace {

class GpuChoice : public DescribedNode {
 protected:
  /// Runs a job whose ranks have called `prepare`, and returns what they have written to standard error.
  std::string log_of(int ranks, const std::function<void(int rank)>& prepare,
                     const std::function<void(Job&)>& body = mapped_ranks) const {
    const std::string log = folder_.write("log", "");
    const Cluster cluster(1);
    std::deque<cli::Process> processes = cluster.start(ranks, [&](const Options& options) {
      ASSERT_NE(std::freopen(log.c_str(), "a", stderr), nullptr);
      prepare(options.rank);
      run_rank(options, body);
    });
    expect_success(processes);
    return read_file(log);
  }
};

TEST_F(GpuChoice, RanksThatCrowdOneGpuOfSeveralGetOneWarning) {
  describe("nvswitch");
  const std::string log = log_of(4, [](int) {});
  expect_words(log, {"shares its GPU with other ranks", "sees 8 GPUs", "local rank"});
  EXPECT_EQ(std::ranges::count(log, '\n'), 1) << log;
}

TEST_F(GpuChoice, RanksThatShareGpusEvenlyGetNoWarning) {
  describe_links({"-N", "N-"});
  EXPECT_EQ(log_of(5, [](int rank) { choose_gpu(rank % 2); }), "");
  EXPECT_EQ(log_of(2, [](int) { setenv("CUDA_VISIBLE_DEVICES", "1", 1); }), "");
}

TEST_F(GpuChoice, TheLocalRankCountsTheEarlierRanksOfTheNode) {
  describe("nvswitch");
  Cluster(2).run(5, [](Job& job) {
    EXPECT_EQ(job.local_rank(), std::vector({0, 1, 2, 0, 1}).at(job.rank()));
    choose_gpu(job.local_rank());
    expect_traffic_to_arrive(job);
  });
}

TEST_F(GpuChoice, OrdinalsMayDifferBetweenRanks) {
  describe("pcie_islands");
  const Cluster cluster(1, {"--gpu-peers=all"});
  std::deque<cli::Process> ranks = cluster.start(3, [](const Options& options) {
    setenv("CUDA_VISIBLE_DEVICES", std::vector({"3,2", "0,2", "1,0"}).at(options.rank), 1);
    choose_gpu(options.rank == 0 ? 0 : 1);
    run_rank(options, [](Job& job) {
      EXPECT_EQ(mapped_ranks(job), job.rank() == 2 ? "..M" : "MM.");
      expect_traffic_to_arrive(job);
    });
  });
  expect_success(ranks);
}

TEST_F(GpuChoice, MemoryOfAnotherGpuIsCopiedByHostCallsAndRefusedByTheRest) {
  describe("nvswitch");
  run_on_gpus(Cluster(1), 2, [](Job& job) {
    const auto data = job.allocate<Byte>(5000, Memory::gpu);
    const int peer = 1 - job.rank();
    const cuda::Gpu other(5);
    const cuda::PrivateMemory memory(other, 5000);
    auto* foreign = reinterpret_cast<Byte*>(memory.data());
    write_plainly(foreign, noise(5000, 1));
    job.put(data.data(), foreign, 5000, peer);
    job.barrier();
    expect_bytes(data.data(), noise(5000, 1), "a put");
    const auto word = job.allocate<Byte>(8, Memory::host);
    job.get(foreign, word.data(), 8, peer);
    expect_bytes(foreign, Bytes(8), "a get of one word");

    expect_error(FARHEAP_INVALID_ARGUMENT, {"memory of GPU 5"},
                 [&] { job.on(nullptr).put(data.data(), foreign, 8, peer); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"it is on GPU 5"}, [&] { job.register_memory(foreign, 5000); });
    job.barrier();
  });
}

TEST_F(GpuChoice, AWordCanBeFetchedIntoManagedMemory) {
  describe("nvswitch");
  run_on_gpus(Cluster(2), 2, [](Job& job) {
    const auto word = job.allocate<std::uint64_t>(1, Memory::host);
    word[0] = 70 + job.rank();
    job.barrier();
    void* managed = nullptr;
    ASSERT_EQ(cuMemAllocManaged(&managed, 8, 1), cuda::kSuccess);
    job.get(static_cast<std::uint64_t*>(managed), word.data(), 1, 1 - job.rank());
    EXPECT_EQ(*static_cast<std::uint64_t*>(managed), 71 - job.rank());
    job.barrier();
  });
}

TEST_F(GpuChoice, ADriverThatCannotLoadTheKernelsCostsOnlyTheCallsOnStreams) {
  if (!kHasKernels) GTEST_SKIP() << "built without the CUDA Toolkit";
  describe("nvswitch", {{"loads_kernels", false}, {"driver_version", 12020}});
  const std::string log = log_of(2, choose_gpu, [](Job& job) {
    expect_traffic_to_arrive(job, false);
    expect_error(FARHEAP_UNAVAILABLE, {"were built with CUDA 1", "is for CUDA 12.2", "upgrade the driver"},
                 [&] { job.on(nullptr).quiet(); });
    job.barrier();
  });
  expect_words(log, {"rank 0 cannot make calls on streams", "CUDA 12.2"});
}

TEST_F(GpuChoice, AGpuThatLacksWhatHeapsNeedIsRefusedWithTheReason) {
  const std::map<std::string, nlohmann::json> lacks{
      {"in units of 4 MiB", {{"granularity", 4 * kMiB}}},
      {"no 64-bit memory operations", {{"has_64_bit_operations", false}}}};
  for (const auto& lack : lacks) {
    describe("nvswitch", lack.second);
    run_on_gpus(Cluster(1), 1, [&](Job& job) {
      expect_error(FARHEAP_UNAVAILABLE, {lack.first, "or host memory"}, [&] { mapped_ranks(job); });
    });
  }
}

TEST_F(GpuChoice, AMigInstanceIsNamedAsCudaVisibleDevicesTakesIt) {
  describe("nvswitch", {{"links", {"-.", ".-"}}, {"is_mig", true}});
  const Cluster cluster(1, {"--restart-grace=60s"}, "farheapd",
                        [](int, cli::Launch& launch) { launch.variables["CUDA_VISIBLE_DEVICES"] = "0"; });
  cluster.run(1, [](Job& job) {
    choose_gpu(1);
    expect_error(FARHEAP_UNAVAILABLE, {"cannot see 'MIG-00000000-0000-0000-0000-000000000001', only MIG-"},
                 [&] { mapped_ranks(job); });
  });
  in_process([] { EXPECT_EQ(cuda::Gpu::find("GPU-00000000-0000-0000-0000-000000000001"), 1); });
}

}  // namespace
}  // namespace farheap::testing
