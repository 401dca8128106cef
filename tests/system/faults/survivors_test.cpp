// What is left to do when a job has failed or stalled: find out who, and go on without them.
#include <nlohmann/json.hpp>

#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

using RankList = std::vector<int>;

void await_failure(Job& job, const Counter& never) {
  expect_error(FARHEAP_JOB_FAILED, {}, [&] { job.wait(never, 1); });
}

/// Returns their new job, which has been shown to work.
Job expect_regrouped(const Job& job, const RankList& survivors) {
  auto [next, former] = job.regroup();
  EXPECT_EQ(former, survivors);
  EXPECT_EQ(former.at(next.rank()), job.rank());
  const auto received = next.allocate<int>(1, Memory::host);
  next.put(received.data(), std::array{job.rank()}.data(), 1, (next.rank() + 1) % next.size());
  next.barrier();
  EXPECT_EQ(received[0], former.at((next.rank() + next.size() - 1) % next.size()));
  return std::move(next);
}

TEST(Survivors, AreListedAndRegroupAgainAndAgain) {
  const Cluster cluster(2);
  const SharedFlags shared;
  auto ranks = cluster.start(4, [&](const Options& options) {
    Job job = join(options);
    EXPECT_EQ(job.survivors(), (RankList{0, 1, 2, 3}));
    expect_error(FARHEAP_INVALID_ARGUMENT, {"has not failed"}, [&] { job.regroup(); });
    for (RankList alive{1, 2, 3}; !alive.empty(); alive.pop_back()) {
      const Counter never = job.counter(Memory::host);
      ++shared[job.size()];
      if (job.rank() == 0) {
        shared.await(job.size(), job.size());
        raise(SIGKILL);
      }
      await_failure(job, never);
      EXPECT_EQ(job.survivors(), alive);
      job = expect_regrouped(job, alive);
    }
    job.leave();
  });
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_EQ(ranks[rank].wait(kTestTimeout).value_or(cli::Exit{}).signal, SIGKILL);
  expect_success(ranks[3]);
}

TEST(Survivors, DoWithoutOneThatDiesOrClosesInsteadOfRegrouping) {
  const Cluster cluster(2);
  const SharedFlags shared;
  auto ranks = cluster.start(4, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[0];
    shared.await(0, 4);
    if (job.rank() == 3) job.abandon("it has had enough");
    await_failure(job, never);
    if (job.rank() % 2 == 0) {
      EXPECT_EQ(job.survivors(), (RankList{0, 1, 2, 3}));
      ++shared[1];
      return expect_regrouped(job, {0, 2}).leave();
    }
    shared.await(1, 2);
    if (job.rank() == 1) _exit(0);
  });
  expect_success(ranks);
}

TEST(Survivors, OfASilentNodeAreThoseOnTheOthers) {
  Cluster cluster(3, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  auto ranks = cluster.start(3, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[0];
    await_failure(job, never);
    if (job.rank() != 1) expect_regrouped(job, {0, 2}).leave();
  });
  shared.await(0, 3);
  freeze(cluster.daemon(1).id());
  expect_success(ranks);
  cluster.kill_daemon(1);
}

TEST(Survivors, ThatComeBackTooLateDoNotFormASecondJob) {
  Cluster cluster(2, {"--heartbeat-limit=1s", "--restart-grace=60s"});
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[0];
    await_failure(job, never);
    if (job.rank() == 0) return expect_regrouped(job, {0}).leave();
    expect_error(FARHEAP_UNAVAILABLE, {"regrouped already, by rank 0"}, [&] { job.regroup(); });
  });
  shared.await(0, 2);
  freeze(ranks[1].id());
  cluster.end_daemon(1, SIGKILL);
  cluster.revive(1);
  expect_success(ranks[0]);
  ranks[1].signal(SIGCONT);
  expect_success(ranks[1]);
}

TEST(Survivors, AreNotCountedByADaemonThatDoesNotKnowTheOtherNodes) {
  enum : std::uint8_t { joined, refused, thawed };
  Cluster cluster(2, {"--heartbeat-limit=1s", "--restart-grace=60s"});
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[joined];
    await_failure(job, never);
    if (job.rank() == 0) return expect_regrouped(job, {0}).leave();
    expect_error(FARHEAP_TIMED_OUT, {"node-1 does not know the cluster's nodes", "farheap status"},
                 [&] { job.survivors(); });
    ++shared[refused];
    shared.await(thawed);
    expect_error(FARHEAP_UNAVAILABLE, {"regrouped already, by rank 0"}, [&] { job.regroup(); });
  });
  shared.await(joined, 2);
  freeze(ranks[1].id());
  cluster.end_daemon(1, SIGKILL);
  expect_success(ranks[0]);

  freeze(cluster.daemon(0).id());  // which is the registry
  cluster.revive(1);
  ranks[1].signal(SIGCONT);
  shared.await(refused);
  cluster.daemon(0).signal(SIGCONT);
  ++shared[thawed];
  expect_success(ranks[1]);
}

TEST(Survivors, OnBothSidesOfAPartitionFormOneJobThoughTheRegistryRestarts) {
  SKIP_WITHOUT_NAMESPACES();
  enum : std::uint8_t { joined, regrouped, restarted };
  const NetnsCluster netns(3);
  Cluster cluster(3, {"--heartbeat-limit=1s"}, "farheapd", netns.hosting());
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](Options options) {
    options.socket = cluster.socket(1 + options.rank);  // both can reach the registry throughout
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[joined];
    await_failure(job, never);
    if (job.rank() == 0) return expect_regrouped(job, {0}).leave();
    shared.await(regrouped);
    expect_error(FARHEAP_UNAVAILABLE, {"regrouped already"}, [&] { job.regroup(); });
    ++shared[joined];
    shared.await(restarted);
    expect_error(FARHEAP_UNAVAILABLE, {"regrouped already"}, [&] { job.regroup(); });
  });
  shared.await(joined, 2);
  netns.configure(1, "route add unreachable " + netns.control_host(2));
  netns.configure(2, "route add unreachable " + netns.control_host(1));
  expect_success(ranks[0]);
  ++shared[regrouped];
  shared.await(joined, 3);
  cluster.restart_daemon(0);
  EXPECT_TRUE(eventually([&] { return cli::fetch_status(cluster.socket(0)).nodes.size() == 3; }));
  ++shared[restarted];
  expect_success(ranks[1]);
}

TEST(Survivors, ReadADeadRanksMemoryUntilTheyLetGo) {
  const Cluster cluster(1);
  auto ranks = cluster.start(2, [&](const Options& options) {
    const std::size_t before = memory_held_by(getpid());
    {
      Job job = join(options);
      const auto data = job.allocate<Byte>(kMiB, Memory::host);
      const Byte* const theirs = job.peer_pointer(data.data(), 1);
      const Counter counters = job.counter(Memory::host, 2);
      if (job.rank() == 1) {
        write_plainly(data.data(), noise(kMiB, 3));
        job.wait(counters[1], 1);
        raise(SIGKILL);
      }
      job.signal(counters[1], 1);
      await_failure(job, counters);
      expect_bytes(theirs, noise(kMiB, 3), "the dead rank's memory");
      EXPECT_GT(memory_held_by(getpid()), before);
    }
    EXPECT_EQ(memory_held_by(getpid()), before);
  });
  expect_success(ranks[0]);
}

TEST(Jobs, ShowWhoWaitsForWhomInEachStalledCall) {
  const Cluster cluster(2);
  const auto jobs = [&](const std::vector<std::string>& flags = {}) {
    std::vector<std::string> command{"farheap", "jobs", "--socket", cluster.socket(1)};
    command.insert(command.end(), flags.begin(), flags.end());
    return run_program(command).out;
  };
  const auto await_line = [&](const std::string& line) {
    EXPECT_TRUE(eventually([&] { return jobs().find(line) != std::string::npos; })) << line << jobs();
  };
  EXPECT_EQ(jobs(), "no jobs\n");

  const SharedFlags shared;
  auto ranks = cluster.start(4, [&](Options options) {
    options.name = "a\x1b[2J";
    Job job = join(options);
    const auto lag = [&](int step, int rank) { return job.rank() == rank ? shared.await(0, step) : void(); };
    job.barrier();
    lag(1, 2);
    job.barrier();
    lag(2, 0);
    job.counter(Memory::host);
    if (job.rank() % 2 == 1) {
      const Team team = job.form_team({1, 3});
      lag(3, 3);
      team.run(barrier());
    }
    shared.await(0, 4);
  });
  await_line("job 'a\\x1b[2J' is stalled\n  ranks 0-1, 3 wait for rank 2 in barrier 2 of team world\n");
  EXPECT_EQ(nlohmann::json::parse(jobs({"--json"}))["jobs"][0]["waits"].dump(),
            R"([{"awaited":[2],"call":"barrier 2 of team world","waiting":[0,1,3]}])");
  ++shared[0];
  await_line("stalled\n  ranks 1-3 wait for rank 0 in an allocation by team world\n");
  ++shared[0];
  await_line("stalled\n  rank 1 waits for rank 3 in barrier 1 of a team of ranks 1, 3\n");
  ++shared[0];
  await_line("a\\x1b[2J  running      4      2  ");
  ++shared[0];
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
