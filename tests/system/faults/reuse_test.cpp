// What ranks release comes back, and what they keep does not slow them down.
#include <sys/resource.h>

#include <bit>
#include <ctime>
#include <numeric>

#include "common/mapping.hpp"
#include "daemon/memory/heap_map.hpp"
#include "proto/limits.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

/// The ranks whose bits are set.
std::vector<int> ranks_in(unsigned mask) {
  std::vector<int> ranks;
  for (; mask != 0; mask &= mask - 1) ranks.push_back(std::countr_zero(mask));
  return ranks;
}

Duration thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

/// The least processor time of several runs, which other programs' load does not add to.
Duration least_cost_of(const std::function<void()>& action) {
  Duration least = Duration::max();
  for (int run = 0; run < 20; ++run) {
    const Duration start = thread_time();
    action();
    least = std::min(least, thread_time() - start);
  }
  return least;
}

TEST(Reuse, AnyNumberOfReleasesCountForTheNextAllocation) {
  Cluster(1, {"--user-pinned-memory=160MiB", "--heartbeat-limit=2min"}).run(1, [](Job& job) {
    std::vector<Array<Byte>> pages;
    while (pages.size() < 3 * kMaxReleasesPerRequest)
      pages.push_back(job.allocate<Byte>(32 * kKiB, Memory::host));
    pages.clear();
    EXPECT_EQ(job.allocate<Byte>(140 * kMiB, Memory::host)[0], 0);
  });
}

void expect_reuse_by_another_team(Memory memory, const std::string& quota, bool do_both_allocate) {
  Cluster(1, {quota + "=240MiB", "--heartbeat-limit=2s"}).run(2, [&](Job& job) {
    const Team alone = job.form_team({job.rank()});
    job.allocate<Byte>(100 * kMiB, memory);
    if (job.rank() == 0 || do_both_allocate) {
      const auto own = alone.allocate<Byte>(100 * kMiB, memory);
      expect_bytes(&own[own.size() - 100], Bytes(100), "the other team's memory");
    }
    job.barrier();
    const auto again = job.allocate<Byte>(8 * kMiB, memory);
    job.put(again.data(), noise(100, 1).data(), 100, 1 - job.rank());
    job.barrier();
    expect_bytes(again.data(), noise(100, 1), "the first team's new memory");
  });
}

TEST(Reuse, WhatOneTeamHasReleasedServesAnother) {
  expect_reuse_by_another_team(Memory::host, "--user-pinned-memory", true);
}

TEST(Reuse, ItDoesThoughARankOfTheFirstNeverAllocatesMeanwhile) {
  expect_reuse_by_another_team(Memory::host, "--user-pinned-memory", false);
}

GPU_TEST(Reuse, WhatOneTeamHasReleasedOnAGpuServesAnother) {
  expect_reuse_by_another_team(Memory::gpu, "--user-gpu-memory", true);
}

TEST(Reuse, WithoutAQuotaTooAHeapKeepsLittleForTeamsThatHaveGone) {
  const Cluster cluster(1);
  cluster.run(4, [&](Job& job) {
    for (unsigned mask = 1; mask < 16; ++mask) {
      if ((mask >> job.rank() & 1U) != 0)
        job.form_team(ranks_in(mask)).allocate<Byte>(200 * kMiB, Memory::host);
      job.counter(Memory::host);
    }
    // The teams together had 32 shares of 200 MiB. The last team's stay, and at most those of one more.
    EXPECT_LE(cli::fetch_status(cluster.socket(0)).jobs.at(0).host_bytes(), 2 * kGiB);
    job.barrier();
  });
}

TEST(Reuse, SetsOfRanksAreLimitedOnlyWhileTheyLiveAndTheLimitRefusesOneCall) {
  constexpr int kRanks = 11;
  Cluster cluster(1, {"--restart-grace=120s", "--progress=blocking"});
  const rlimit few{1024, 1024};
  ASSERT_EQ(prlimit(cluster.daemon(0).id(), RLIMIT_NOFILE, &few, nullptr), 0);
  std::vector<unsigned> masks(1U << kRanks);  // the smallest sets first, since they are the quickest
  std::iota(masks.begin(), masks.end(), 0);
  std::ranges::stable_sort(masks, {}, [](unsigned mask) { return std::popcount(mask); });
  const auto ranks_of = [&](std::size_t set) { return ranks_in(masks.at(1 + set)); };

  const SharedFlags shared;
  auto ranks = cluster.start(kRanks, [&](const Options& options) {
    setenv("FARHEAP_CHECK", "1", 1);
    Job job = join(options);
    const auto is_in = [&](std::size_t set) { return std::ranges::count(ranks_of(set), job.rank()) > 0; };
    std::vector<Team> teams;
    for (std::size_t set = 0; set < kMaxChunks - 1; ++set) {  // the world has the first chunk
      if (is_in(set)) teams.push_back(job.form_team(ranks_of(set)));
    }
    job.barrier();
    if (is_in(kMaxChunks))
      expect_error(FARHEAP_EXHAUSTED, {"limit of 1024 chunks"}, [&] { job.form_team(ranks_of(kMaxChunks)); });
    job.barrier();
    teams.clear();
    job.counter(Memory::host);
    for (std::size_t set = kMaxChunks; set < kMaxChunks + 50; ++set) {
      if (is_in(set)) job.form_team(ranks_of(set)).run(barrier());
    }
    ++shared[0];
    shared.await(1);
    job.counter(Memory::host);  // the ranks agree on which chunks have gone
    job.leave();
  });
  shared.await(0, kRanks);
  cluster.restart_daemon(0);
  ++shared[1];
  expect_success(ranks);
}

TEST(Reuse, AGridThatHasRoomForOnlySomeOfItsTeamsIsRefusedOnEveryRankAndLeavesNothing) {
  // The rings and the world take 8 regions, and each row or column 2 more.
  Cluster(1, {"--user-regions=14"}).run(4, [](Job& job) {
    expect_error(FARHEAP_EXHAUSTED, {"user_regions"}, [&] { job.world().split_2d(2); });
    job.world().split(3, -1, 4).run(barrier());
    job.world().split_2d(4).second.run(barrier());  // which needs a chunk for each rank alone
  });
}

TEST(Costs, OfAnAllocationDoNotGrowWithTheHolesThatAreTooSmall) {
  const auto cost_among = [](std::size_t holes, std::uint64_t alignment) {
    daemon::HeapMap heap(64 * kGiB);
    std::vector<std::uint64_t> offsets;
    while (offsets.size() < 4 * holes) offsets.push_back(heap.allocate(256, 256).allocation.offset);
    for (std::size_t i = 1; i < offsets.size(); i += 4) heap.release(offsets[i]);
    heap.release(heap.allocate(64 * kMiB, 256).allocation.offset);
    return least_cost_of([&] {
      for (int i = 0; i < 20; ++i) heap.allocate(alignment == 256 ? 512 : 256, alignment);
    });
  };
  for (const std::uint64_t alignment : {256, 1024})
    EXPECT_LT(cost_among(20'000, alignment), 5 * cost_among(200, alignment)) << alignment;
}

/// As a program does that closes each file once it has registered it.
Registration register_new_file(Job& job, std::deque<Mapping>& mappings) {
  const Descriptor file = create_sealed_memory("page", 4 * kKiB);
  return job.register_memory(mappings.emplace_back(Mapping::shared(file, 4 * kKiB)).data(), 4 * kKiB);
}

TEST(Costs, OfARegistrationDoNotGrowWithTheOthersAndAllOutlastARestartUnderALowSoftLimit) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  if (limit.rlim_max < 4096) GTEST_SKIP() << "the hard limit on descriptors is too low";
  limit.rlim_cur = 1024;
  Cluster cluster(1, {"--restart-grace=120s"});
  const SharedFlags shared;
  auto ranks = cluster.start(1, [&](const Options& options) {
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    Job job = join(options);
    std::deque<Mapping> mappings;
    std::deque<Registration> kept;
    const auto add_one = [&] { kept.push_back(register_new_file(job, mappings)); };
    const Duration among_few = least_cost_of(add_one);
    while (kept.size() < 2000) add_one();
    EXPECT_LT(least_cost_of(add_one), 5 * among_few);
    EXPECT_LT(Descriptor(dup(STDERR_FILENO)).get(), 512) << "the program has lost its descriptors";

    ++shared[0];
    shared.await(1);
    job.put(kept.back().remote(), 0, noise(100, 1).data(), 100);
    job.quiet();
    expect_bytes(reinterpret_cast<Byte*>(mappings.back().data()), noise(100, 1), "the last registration");
    job.leave();
  });
  shared.await(0);
  cluster.restart_daemon(0);
  ++shared[1];
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
