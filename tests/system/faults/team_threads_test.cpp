// Teams on threads of their own, which neither wait for each other nor get each other's memory.
#include <atomic>
#include <thread>

#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/processes.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

/// Runs both at once. Rank 0 starts the first a moment before the second, and other ranks the reverse.
void run_crosswise(const Job& job, const std::function<void(int)>& work) {
  const auto start = [&](int which) {
    if ((which == 0) != (job.rank() == 0)) let_time_pass(50ms);
    checked([&] { work(which); })();
  };
  const std::array threads{std::jthread(start, 0), std::jthread(start, 1)};
}

void expect_own_memory(Job& job, const Team& team, std::uint64_t mark, std::size_t count, Memory memory) {
  const auto inbox = team.allocate<std::uint64_t>(count, memory);
  const int next = team.job_rank((team.rank() + 1) % team.size());
  job.put(&inbox[count - 1], &mark, 1, next);
  team.run(barrier());
  std::uint64_t got = 0;
  job.get(&got, &inbox[count - 1], 1, job.rank());
  EXPECT_EQ(got, mark);
}

class TeamsOnThreads : public FabricTest {};

TEST_P(TeamsOnThreads, OfTheSameRanksAllocateAndSplitInEitherOrder) {
  run(2, [](Job& job) {
    const std::array teams{job.world().split(0, 1, 2), job.world().split(0, 1, 2)};
    run_crosswise(job,
                  [&](int which) { expect_own_memory(job, teams.at(which), 1000 + which, 1, memory()); });
    run_crosswise(job, [&](int which) {
      const Team reversed = teams.at(which).split(1, -1, 2);
      for (std::size_t round = 0; round < 12; ++round)  // some grow the heap, and some give up chunks
        expect_own_memory(job, reversed, 100 * round + which + 1, std::size_t{1} << (2 * round % 22),
                          memory());
    });
  });
}

ON_EVERY_FABRIC(TeamsOnThreads);

TEST(TeamsOnThreadsOfOneRank, OneThatWaitsInAnAllocationHoldsUpNothingElse) {
  const SharedFlags shared;
  Cluster(2).run(3, [&](Job& job) {
    const Team slow = job.rank() != 2 ? job.form_team({0, 1}) : Team();
    const Team quick = job.rank() != 1 ? job.form_team({0, 2}) : Team();
    if (job.rank() == 1) shared.await(0);
    std::atomic<pid_t> waiting_id = 0;
    std::jthread waiting;
    if (slow) {
      waiting = std::jthread(checked([&] {
        waiting_id = gettid();
        expect_own_memory(job, slow, 7, 1, Memory::host);
      }));
    }
    if (!quick) return;
    if (slow) {
      EXPECT_TRUE(eventually([&] { return waiting_id != 0; }));
      await_blocked(waiting_id);
    }
    expect_own_memory(job, quick, 8, kMiB, Memory::host);
    const auto own = allocate_shareably(100, Memory::host);
    job.register_memory(own.get(), 100).deregister();
    if (job.rank() == 0) ++shared[0];
  });
}

TEST(TeamsOnThreadsOfOneRank, AllTheirOpenAllocationsOutlastARestart) {
  Cluster cluster(2, {"--restart-grace=120s"});
  const SharedFlags shared;
  constexpr int kThreadIds = 2;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const std::array teams{job.world().split(0, 1, 2), job.world().split(0, 1, 2)};
    const auto own = allocate_shareably(2 * kMiB, Memory::host);
    own.get()[5] = static_cast<Byte>(10 + job.rank());
    run_crosswise(job, [&](int which) {
      if (job.rank() == 0) shared[kThreadIds + which] = gettid();
      ++shared[0];
      if (job.rank() == 1) shared.await(1);
      if (which == 0) return expect_own_memory(job, teams[0], 9, kMiB, Memory::host);
      const auto adopted = job.adopt(own.get(), 2 * kMiB);
      Byte theirs = 0;
      job.get(&theirs, &adopted[5], 1, 1 - job.rank());
      EXPECT_EQ(theirs, 11 - job.rank());
    });
    job.barrier();
    job.leave();
  });
  shared.await(0, 4);
  for (const int which : {0, 1}) await_blocked(static_cast<pid_t>(shared[kThreadIds + which]));
  cli::fetch_status(cluster.socket(0));  // the daemon answers this after it has read their requests
  cluster.restart_daemon(0);
  ++shared[1];
  expect_success(ranks);
}

TEST(TeamsOnThreadsOfOneRank, AnAllocationIsRefusedOnceARankHasReleasedItsTeam) {
  Cluster(2).run(2, [](Job& job) {
    Team team = job.world().split(0, 1, 2);
    if (job.rank() == 0) {
      expect_error(FARHEAP_DISAGREEMENT, {"released the team"}, [&] { team.allocate<int>(1, Memory::host); });
    } else {
      team = {};
    }
    job.barrier();
  });
}

TEST(TeamsOnThreadsOfOneRank, ACollectiveEndsOnceARankHasReleasedItsTeamThoughThatRankIsIdle) {
  const Cluster cluster(1);
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    Team team = job.world().split(0, 1, 2);
    if (job.rank() == 1) {
      team = {};
      return shared.await(0);
    }
    expect_error(FARHEAP_JOB_FAILED, {"rank 1 left the job or the team"}, [&] { team.run(barrier()); });
    ++shared[0];
  });
  expect_success(ranks);
}

TEST(TeamsOnThreadsOfOneRank, AnAllocationThatTimesOutNamesWhomItWaitedFor) {
  const Cluster cluster(2, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  auto ranks = cluster.start(3, [&](Options options) {
    if (options.rank == 0) options.timeout = 3s;
    Job job = join(options);
    if (job.rank() == 1) return shared.await(0);
    expect_error(FARHEAP_JOB_FAILED, {"allocation 1 for rank 1"}, [&] { job.counter(Memory::host); });
    ++shared[0];
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
