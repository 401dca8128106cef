// Teams that allocate often enough to carve their allocations from slabs.
#include <random>

#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

void allocate_often(const Team& team, std::size_t bytes, Memory memory = Memory::host) {
  for (int i = 0; i < 12; ++i) team.allocate<Byte>(bytes, memory);
}

/// Expects a new allocation to be zero, and has each rank fill its neighbour's at once.
Array<Byte> allocate_and_fill(Job& job, std::size_t bytes, Memory memory, std::size_t alignment = 0) {
  auto data = job.allocate<Byte>(bytes, memory, alignment);
  const int next = (job.rank() + 1) % job.size();
  Bytes theirs(bytes, 1);
  job.get(theirs.data(), data.data(), bytes, next);
  EXPECT_EQ(theirs, Bytes(bytes));
  job.put(data.data(), noise(bytes, bytes).data(), bytes, next);
  return data;
}

void expect_filled(Job& job, const std::vector<Array<Byte>>& arrays) {
  job.barrier();
  for (const Array<Byte>& data : arrays)
    expect_bytes(data.data(), noise(data.size(), data.size()), "a live allocation");
}

/// All ranks allocate the same sizes, and each releases at times of its own.
void allocate_and_release_at_random(Job& job, Memory memory, std::vector<Array<Byte>>& kept) {
  std::mt19937_64 common(job.size());
  std::mt19937_64 own(job.rank());
  for (int round = 0; round < 100; ++round) {
    const std::size_t bytes = 1 + common() % (std::size_t{1} << common() % 16);
    const std::size_t alignment = std::size_t{1} << common() % 14;
    kept.push_back(allocate_and_fill(job, bytes, memory, alignment));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(kept.back().data()) % alignment, 0);
    if (own() % 4 != 0) kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(own() % kept.size()));
  }
}

class Slabs : public FabricTest {};

TEST_P(Slabs, GiveZeroedSpaceThatNoRankStillHolds) {
  run(3, [](Job& job) {
    std::vector<Array<Byte>> kept;
    allocate_and_release_at_random(job, memory(), kept);
    expect_filled(job, kept);
  });
}

ON_EVERY_FABRIC(Slabs);

TEST(Carving, AsksNoDaemon) {
  Cluster cluster(1, {"--heartbeat-limit=2min"});
  const pid_t daemon = cluster.daemon(0).id();
  cluster.run(1, [&](Job& job) {
    allocate_often(job.world(), 100);
    freeze(daemon);
    allocate_often(job.world(), 1000);
    kill(daemon, SIGCONT);
  });
}

TEST(Carving, LeavesErrorsAndLateRanksToTheDaemon) {
  Cluster(2).run(3, [](Job& job) {
    std::vector<Array<Byte>> kept;
    const auto go_on = [&] {
      for (int i = 0; i < 5; ++i) kept.push_back(allocate_and_fill(job, 100, Memory::host));
    };
    go_on();
    for (const std::size_t other : {std::size_t{200}, std::size_t{100} << 20U}) {
      expect_error(FARHEAP_DISAGREEMENT, {"ranks 0-1 asked for 100 bytes", cat("rank 2 asked for ", other)},
                   [&] { job.allocate<Byte>(job.rank() == 2 ? other : 100, Memory::host); });
      go_on();
    }
    for (int rank = 0; rank < job.size(); ++rank) {
      void* pointer = nullptr;
      EXPECT_NE(farheap_allocate(job.handle(), FARHEAP_HOST, 0, 0, job.rank() == rank ? nullptr : &pointer),
                FARHEAP_OK);
      if (job.rank() == rank) let_time_pass(9ms + rank * 2ms);  // about as long as the others wait
      go_on();
    }
    expect_filled(job, kept);
    if (job.rank() == 0) return;
    expect_error(FARHEAP_DISAGREEMENT, {"left the job"}, [&] { job.counter(Memory::host); });
  });
}

TEST(Carving, ALiveAllocationHoldsNoMoreThanItsOwnBytes) {
  const Cluster cluster(1);
  cluster.run(2, [&](Job& job) {
    std::vector<Array<Byte>> kept;
    while (kept.size() < 200) {  // 1 MiB on each rank, among 150 MiB of the same class of sizes
      kept.push_back(allocate_and_fill(job, 5000, Memory::host));
      allocate_often(job.world(), 64 * kKiB);
    }
    EXPECT_LE(cli::fetch_status(cluster.socket(0)).jobs.at(0).host_bytes(), 64 * kMiB);
    expect_filled(job, kept);
  });
}

TEST(Carving, AnAllocationSucceedsWhereItsSlabHasNoRoom) {
  Cluster(1, {"--user-pinned-memory=64MiB"}).run(2, [](Job& job) { allocate_often(job.world(), 16 * kMiB); });
}

TEST(Carving, ASlabGivesWayToAnAllocationThatLacksMemory) {
  Cluster(1, {"--user-pinned-memory=240MiB", "--heartbeat-limit=2s"}).run(2, [](Job& job) {
    const Team alone = job.form_team({job.rank()});
    allocate_often(job.world(), 10 * kMiB);
    if (job.rank() == 0) {  // rank 1 returns its slab only because that is idle
      EXPECT_EQ(alone.allocate<Byte>(200 * kMiB, Memory::host)[0], 0);
    }
    job.barrier();
  });
}

TEST(Carving, SlabsThatRanksHaveReleasedDifferentPartsOfOutlastARestart) {
  Cluster cluster(2, {"--restart-grace=120s"});
  const SharedFlags shared;
  auto ranks = cluster.start(3, [&](const Options& options) {
    setenv("FARHEAP_CHECK", options.rank == 2 ? "1" : "0", 1);
    Job job = join(options);
    std::vector<Array<Byte>> kept;
    while (kept.size() < 40) kept.push_back(allocate_and_fill(job, 1000, Memory::host));
    if (job.rank() == 2) {
      expect_error(FARHEAP_INVALID_ARGUMENT, {"past the end of the allocation of 1000 bytes"},
                   [&] { job.put(kept[30].data(), kept[0].data(), 1025, 0); });
    }
    std::erase_if(kept, [&, place = 0](const auto&) mutable { return ++place % (2 + job.rank()) != 0; });
    job.allocate<Byte>(20 * kMiB, Memory::host);  // which reports the releases
    ++shared[0];
    shared.await(1);
    allocate_and_release_at_random(job, Memory::host, kept);
    expect_filled(job, kept);
    job.leave();
  });
  shared.await(0, 3);
  cluster.restart_daemon(0);
  ++shared[1];
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
