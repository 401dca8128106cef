// Collective allocation, on every path and kind of memory.
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

class Allocation : public FabricTest {};

TEST_P(Allocation, RanksThatDisagreeAllLearnEveryValueAndCanGoOn) {
  run(3, [](Job& job) {
    expect_error(FARHEAP_DISAGREEMENT, {"ranks 0-1 asked for 100 bytes", "rank 2 asked for 200 bytes"},
                 [&] { job.allocate<Byte>(job.rank() == 2 ? 200 : 100, memory()); });
    expect_error(FARHEAP_EXHAUSTED, {"limit of 512 GiB", "max_heap"},
                 [&] { job.allocate<double>(SIZE_MAX / 2, memory()); });
    expect_error(FARHEAP_EXHAUSTED, {"500 GiB are needed"},
                 [&] { job.allocate<Byte>(500 * kGiB, memory()); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"alignment is 24"}, [&] { job.allocate<Byte>(1, memory(), 24); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"up to 1073741824"},
                 [&] { job.allocate<Byte>(1, memory(), 2 * kGiB); });

    const auto data = job.allocate<int>(1, memory());
    const int mine = 10 + job.rank();
    int theirs = 0;
    job.put(data.data(), &mine, 1, (job.rank() + 1) % 3);
    job.barrier();
    job.get(&theirs, data.data(), 1, job.rank());
    EXPECT_EQ(theirs, 10 + (job.rank() + 2) % 3);
  });
}

TEST_P(Allocation, SpaceComesBackZeroedOnceEveryRankHasReleasedIt) {
  run(2, [](Job& job) {
    auto first = job.allocate<Byte>(300000, memory());
    const Byte* place = first.data();
    write_plainly(first.data(), noise(first.size(), job.rank()));
    if (job.rank() == 0) first = {};
    const auto second = job.allocate<Byte>(300000, memory());
    EXPECT_NE(second.data(), place);
    if (job.rank() == 1) expect_bytes(place, noise(first.size(), 1), "memory that one rank still holds");

    first = {};
    bool reused = false;
    // A GPU may need a moment to say that it is done.
    for (int attempt = 0; attempt < 20 && !reused; ++attempt) {
      job.allocate<Byte>(20 * kMiB, memory());  // its release keeps the next allocation from using a slab
      const auto third = job.allocate<Byte>(300000, memory());
      expect_bytes(third.data(), Bytes(third.size()), "a new allocation");
      reused = third.data() == place;
    }
    EXPECT_TRUE(reused);
  });
}

TEST_P(Allocation, ASignalSentTheMomentItReturnsIsCountedOnce) {
  run(2, [](Job& job) {
    for (std::size_t round = 0; round < 24; ++round) {
      const Counter arrived =
          job.counter(memory(), std::size_t{1} << (round % 20));  // some grow the heap, some reuse it
      job.signal(arrived[arrived.size() - 1], 1 - job.rank(), 3);
      job.wait(arrived[arrived.size() - 1], 3);
      ASSERT_EQ(job.read(arrived[arrived.size() - 1]), 3) << "round " << round;
    }
  });
}

TEST_P(Allocation, AlignmentAndEmptyAllocationsAreHonoured) {
  run(2, [](Job& job) {
    const auto none = job.allocate<Byte>(0, memory());
    const auto also_none = job.allocate<Byte>(0, memory());
    EXPECT_NE(none.data(), also_none.data());
    for (const std::size_t alignment : {std::uint64_t{1}, 4 * kKiB, 2 * kMiB, 8 * kMiB, 64 * kMiB}) {
      const auto data = job.allocate<Byte>(10, memory(), alignment);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(data.data()) % std::max<std::size_t>(alignment, 256), 0);
    }
    EXPECT_EQ(farheap_release(job.handle(), none.data() + 1), FARHEAP_INVALID_ARGUMENT);
  });
}

ON_EVERY_FABRIC(Allocation);

void grow_step_by_step(Memory memory) {
  const Cluster cluster(2);
  cluster.run(2, [&](Job& job) {
    for (std::size_t size = 8 * kMiB; size <= 64 * kMiB; size += 8 * kMiB) {
      const auto data = job.allocate<Byte>(size, memory);
      job.put(&data[size - 100], noise(100, size).data(), 100, 1 - job.rank());
      job.barrier();
      expect_bytes(&data[size - 100], noise(100, size), "the end of a new chunk");
    }
    const wire::JobStatus status = cli::fetch_status(cluster.socket(job.rank())).jobs.at(0);
    const std::uint64_t held = memory == Memory::gpu ? status.gpu_bytes() : status.host_bytes();
    EXPECT_GE(held, 64 * kMiB);
    EXPECT_LE(held, 128 * kMiB) << "all the steps together are 288 MiB";
    job.barrier();
  });
}

TEST(Growth, AHostHeapGivesUpChunksThatItHasOutgrown) { grow_step_by_step(Memory::host); }

GPU_TEST(Growth, AGpuHeapGivesUpChunksThatItHasOutgrown) { grow_step_by_step(Memory::gpu); }

TEST(Growth, ARankWithNoGpuFailsAGpuAllocationOnEveryRank) {
  Cluster(2).run(2, [](Job& job) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    expect_error(FARHEAP_UNAVAILABLE, {"rank 1: "},
                 [&] { job.allocate<Byte>(1, job.rank() == 1 ? Memory::gpu : Memory::host); });
    EXPECT_EQ(job.allocate<Byte>(1, Memory::host)[0], 0);
  });
}

}  // namespace
}  // namespace farheap::testing
