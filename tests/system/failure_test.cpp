// Whatever is lost, every wait ends with an error that says what.
#include <atomic>
#include <csignal>

#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

using Act = std::function<void(Job&, const Counter&)>;

/// `culprit` misbehaves once all four ranks have joined, and each of the others expects `words` from `wait`.
void expect_all_told(const Cluster& cluster, int culprit, const Act& misbehave, const Act& wait,
                     const std::vector<std::string>& words) {
  auto ranks = cluster.start(4, [&](const Options& options) {
    Job job = join(options);
    const Counter counters = job.counter(Memory::host, 2);
    if (job.rank() == culprit) {
      job.wait(counters[1], 3);
      return misbehave(job, counters);
    }
    job.signal(counters[1], culprit);
    expect_error(FARHEAP_JOB_FAILED, words, [&] { wait(job, counters); });
    expect_error(FARHEAP_JOB_FAILED, {}, [&] { job.signal(counters, job.rank()); });
    EXPECT_EQ(counters[0].get()->opaque[0], 0) << "memory stays mapped";
  });
  for (int rank = 0; rank < 4; ++rank) {
    if (rank != culprit) expect_success(ranks[rank]);
  }
}

const Act be_killed = [](Job&, const Counter&) { raise(SIGKILL); };
const Act enter_barrier = [](Job& job, const Counter&) { job.barrier(); };
const Act wait_on_counter = [](Job& job, const Counter& never) { job.wait(never, 1); };

TEST(Failure, AHandlerIsCalledOnceWhileTheRankDoesNothing) {
  using Calls = std::pair<std::string, std::atomic<int>>;
  const auto note = [](const char* reason, void* calls) {
    static_cast<Calls*>(calls)->first = reason;
    ++static_cast<Calls*>(calls)->second;
  };
  const Act idle = [&](Job& job, const Counter&) {
    for (int times = 0; times < 2; ++times) {  // the second comes after the failure
      Calls calls;
      EXPECT_EQ(farheap_on_failure(job.handle(), note, &calls), FARHEAP_OK);
      EXPECT_TRUE(eventually([&] { return calls.second == 1; }));
      expect_words(calls.first, {"rank 2 (node node-1) disconnected"});
    }
    job.check();
  };
  const Cluster cluster(2);
  expect_all_told(cluster, 2, be_killed, idle, {"rank 2"});
  cluster.run(2, [](Job& job) {
    farheap_on_failure(
        job.handle(), [](const char*, void*) { _exit(1); }, nullptr);  // leaving and closing are no failure
  });
}

TEST(Failure, AKilledRankIsNamedToEveryOtherWhateverItWaitsIn) {
  const Cluster cluster(2);
  expect_all_told(cluster, 2, be_killed, enter_barrier,
                  {"rank 2 (node node-1) disconnected without leaving while rank ",
                   " waited in barrier 1 of team world"});
  expect_all_told(cluster, 0, be_killed, wait_on_counter,
                  {"rank 0 (node node-0) disconnected", "for a counter at 0 to reach 1"});
  expect_all_told(cluster, 1, be_killed, [](Job& job, const Counter&) { job.counter(Memory::host); },
                  {"rank 1 (node node-0)"});
  expect_all_told(cluster, 3, be_killed,
                  [](Job& job, const Counter& counters) {
                    for (;;) job.signal(counters[0], 3);
                  },
                  {"rank 3 (node node-1)"});
  cluster.run(4, [](Job& job) { job.barrier(); });
}

TEST(Failure, ExitingWithoutLeavingIsAFailureEvenWithStatusZero) {
  expect_all_told(Cluster(2), 3, [](Job&, const Counter&) { _exit(0); }, enter_barrier,
                  {"rank 3 (node node-1) disconnected without leaving"});
}

TEST(Failure, LeavingInsteadOfEnteringABarrierIsAFailure) {
  expect_all_told(Cluster(2), 1, [](Job& job, const Counter&) { farheap_leave(job.handle()); }, enter_barrier,
                  {"rank 1 left the job", "barrier 1"});
}

TEST(Failure, AReasonForGivingUpReachesEveryRankAsText) {
  expect_all_told(Cluster(2), 2, [](Job& job, const Counter&) { job.abandon("bad\ninput\x1b[2J"); },
                  wait_on_counter, {"rank 2 (node node-1) gave up: bad\\x0ainput\\x1b[2J"});
}

TEST(Failure, AnExceptionThatEndsARanksJobFailsIt) {
  const Act unwind = [](Job& job, const Counter&) {
    try {
      const Job owner = std::move(job);
      throw std::runtime_error("out of luck");
    } catch (const std::runtime_error&) {
      return;
    }
  };
  expect_all_told(Cluster(2), 0, unwind, wait_on_counter, {"rank 0 (node node-0) gave up", "exception"});
}

TEST(Failure, AChildDoesNotHideItsParentsDeath) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor child_waits(ends[0]);
  const Descriptor until_this_closes(ends[1]);
  const Act fork_and_die = [&](Job&, const Counter&) {
    close(until_this_closes.get());
    char byte = 0;
    if (fork() == 0) _exit(static_cast<int>(read(child_waits.get(), &byte, 1)));
    raise(SIGKILL);
  };
  expect_all_told(Cluster(2), 1, fork_and_die, enter_barrier, {"rank 1 (node node-0) disconnected"});
}

TEST(Failure, TheJobsTimeoutEndsACollectiveCallThatALiveRankSkips) {
  const Cluster cluster(2);
  for (const bool allocates : {false, true}) {
    auto ranks = cluster.start(2, [&](Options options) {
      if (options.rank == 0) options.timeout = 1s;
      Job job = join(options);
      const Counter never = job.counter(Memory::host);
      expect_error(FARHEAP_JOB_FAILED,
                   {"rank 0 (node node-0)", "the job's timeout",
                    allocates ? "allocation 2" : "for rank 1 in barrier 1"},
                   [&] {
                     if (job.rank() == 1) job.wait(never, 1);
                     allocates ? static_cast<void>(job.counter(Memory::host)) : job.barrier();
                   });
    });
    expect_success(ranks);
  }
}

/// Sends `signal` to the daemon of `node` while a rank on each of two nodes waits.
void lose_daemon(int node, int signal, const std::string& its_rank_sees, const std::string& the_other_sees) {
  Cluster cluster(2, {"--heartbeat-limit=1s"});
  const pid_t daemon = cluster.daemon(node).id();
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    expect_error(FARHEAP_JOB_FAILED, {job.rank() == node ? its_rank_sees : the_other_sees}, [&] {
      job.barrier();
      if (job.rank() == node) kill(daemon, signal);
      job.wait(never, 1);
    });
  });
  expect_success(ranks);
  if (signal != SIGTERM) cluster.kill_daemon(node);
}

TEST(Failure, AKilledDaemonFailsItsJobsOnEveryNode) {
  lose_daemon(0, SIGKILL, "has closed the connection", "node node-0");
  lose_daemon(1, SIGKILL, "has closed the connection", "node node-1");
}

TEST(Failure, AStoppedDaemonSaysSo) {
  lose_daemon(1, SIGTERM, "the daemon of node node-1 was stopped", "node node-1");
}

TEST(Failure, ASilentDaemonIsGivenUpAfterTheHeartbeatLimit) {
  lose_daemon(0, SIGSTOP, "has been silent for 1 s", "has not answered for 1 s");
  lose_daemon(1, SIGSTOP, "has been silent for 1 s", "has not answered for 1 s");
}

TEST(Failure, ADaemonThatPausesBrieflyOnlyDelays) {
  Cluster cluster(2);
  const pid_t daemon = cluster.daemon(1).id();
  cluster.run(2, [&](Job& job) {
    const auto data = job.allocate<Byte>(1 << 20, Memory::host);
    const Counter counters = job.counter(Memory::host, 2);
    if (job.rank() == 0) {
      freeze(daemon);
      job.put_signal(data.data(), noise(data.size(), 1).data(), data.size(), counters[0], 1);
      EXPECT_FALSE(job.wait(counters[1], 1, 300ms));
      kill(daemon, SIGCONT);
    } else {
      job.wait(counters[0], 1);
      expect_bytes(data.data(), noise(data.size(), 1), "data sent during the pause");
    }
  });
}

}  // namespace
}  // namespace farheap::testing
