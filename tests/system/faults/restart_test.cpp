// Daemons that are replaced under running jobs. A job goes on exactly, or fails and says why.

#include <atomic>
#include <cstdio>
#include <stdexcept>

#include "farheap/impl/ring.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/processes.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

const std::string kWithGrace = "--restart-grace=120s";

/// `disturb` runs while the ranks run a `Workload`, and they must not notice.
void work_through(Cluster& cluster, int size, Memory memory,
                  const std::vector<std::function<void()>>& disturbances) {
  const Workload workload(memory);
  auto ranks = cluster.start(size, [&](const Options& options) {
    Job job = join(options);
    workload.work(job);
    job.leave();
  });
  workload.await_progress(ranks);
  for (const std::function<void()>& disturb : disturbances) {
    disturb();
    workload.await_progress(ranks);
  }
  workload.stop();
  expect_success(ranks);
}

class Restarted : public FabricTest {};

TEST_P(Restarted, EachDaemonInTurnAndEveryOperationIsAppliedOnce) {
  const int nodes = spans_nodes() ? 2 : 1;
  with_cluster(nodes, {kWithGrace}, [&](Cluster& cluster) {
    work_through(cluster, 3, memory(),
                 {[&] { cluster.restart_daemon(nodes - 1); }, [&] { cluster.restart_daemon(0); }});
    cluster.run(2, [](Job& job) { job.barrier(); });
  });
}

ON_EVERY_FABRIC(Restarted);

TEST(Restart, AllDaemonsAtOnceWithTheRegistryLast) {
  Cluster cluster(3, {kWithGrace});
  work_through(cluster, 3, Memory::host, {[&] {
                 for (const int node : {0, 1, 2}) cluster.daemon(node).signal(SIGTERM);
                 for (const int node : {0, 1, 2}) expect_success(cluster.daemon(node));
                 for (const int node : {2, 1, 0}) cluster.revive(node);
               }});
}

TEST(Restart, ANewDaemonMayHaveAnotherAddressAndMayItselfBeStoppedAtOnce) {
  const ReservedPort another;
  Cluster cluster(2, {kWithGrace});
  const auto move = [&] {
    cluster.end_daemon(1);
    cluster.revive(1,
                   [&](int, cli::Launch& launch) { launch.variables["FARHEAP_LISTEN"] = another.address(); });
  };
  const auto stutter = [&] {
    for (int times = 0; times < 3; ++times) cluster.restart_daemon(1);
  };
  work_through(cluster, 4, Memory::host, {move, stutter});
}

TEST(Restart, ANewDaemonTakesTheSocketFileAndThePortsThatTheLastHasLeftBehind) {
  SKIP_WITHOUT_NAMESPACES();
  for (const char* transport : {"--transport=libfabric", "--transport=ucx"}) {
    const NetnsCluster netns(2);
    Cluster cluster(2, {kWithGrace, transport, "--data-ports=7481-7481"}, "farheapd", netns.hosting());
    work_through(cluster, 2, Memory::host, {[&] { cluster.restart_daemon(1); }});
    cluster.restart_daemon(1, SIGKILL);
    work_through(cluster, 2, Memory::host, {});
  }
}

TEST(Restart, TheGraceSuspendsTheHeartbeatLimit) {
  Cluster cluster(2, {kWithGrace, "--heartbeat-limit=1s"});
  work_through(cluster, 2, Memory::host, {[&] {
                 cluster.end_daemon(1);
                 let_time_pass(2500ms);
                 for (const char* command : {"status", "jobs"}) {
                   expect_words(run_program({"farheap", command, "--socket", cluster.socket(0)}).out,
                                {"paused", "the daemon of node node-1 was stopped"});
                 }
                 cluster.revive(1);
               }});
}

/// Starts two ranks, which pass a barrier and then run `body`. Returns when both have passed it.
std::deque<cli::Process> start_pair(const Cluster& cluster,
                                    const std::function<void(Job&, const Counter&)>& body) {
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const Counter counter = job.counter(Memory::host);
    job.barrier();
    job.quiet();
    ++shared[0];
    body(job, counter);
  });
  shared.await(0, 2);
  return ranks;
}

TEST(Restart, TheDirectPathNeverPausesAndOutlastsEvenAKill) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    Cluster cluster(1, {kWithGrace, "--heartbeat-limit=60s"});
    const SharedFlags shared;
    auto ranks = start_pair(cluster, [&](Job& job, const Counter& counter) {
      shared.await(0);
      for (std::uint64_t turn = 1; turn <= 100; ++turn) {
        job.signal(counter, 1 - job.rank());
        job.wait(counter, turn);
        job.barrier();
      }
      ++shared[1];
      const auto more = job.allocate<int>(4 * kMiB, Memory::host);  // which waits for the new daemon
      job.put(&more[1], std::array{job.rank() + 1}.data(), 1, 1 - job.rank());
      job.barrier();
      EXPECT_EQ(more[1], 2 - job.rank());
      job.leave();
    });
    cluster.end_daemon(0, signal);
    shared[0] = 1;
    shared.await(1, 2);
    cluster.revive(0);
    expect_success(ranks);
  }
}

TEST(Restart, AJobOnTwoNodesWithNothingUnderWayOutlastsAKill) {
  for (const int node : {0, 1}) {
    Cluster cluster(2, {kWithGrace, "--heartbeat-limit=20s"});
    const SharedFlags shared;
    auto ranks = start_pair(cluster, [&](Job& job, const Counter& counter) {
      shared.await(0);
      job.signal(counter, 1 - job.rank());
      job.barrier();
      EXPECT_EQ(job.read(counter), 1);
      job.leave();
    });
    cluster.restart_daemon(node, SIGKILL);
    EXPECT_TRUE(eventually([&] {
      const auto jobs = cli::fetch_status(cluster.socket(node)).jobs;
      return !jobs.empty() && jobs[0].pause().empty();
    }));
    shared[0] = 1;
    expect_success(ranks);
  }
}

/// How many commands the daemon has taken from the ring of the calling process, which has only one.
impl::Ticket commands_taken() {
  const std::string maps = read_file("/proc/self/maps");
  const std::size_t name = maps.find("farheap-ring");
  if (name == std::string::npos) throw std::runtime_error("the process has no ring");
  impl::Ring* ring = nullptr;
  std::sscanf(&maps[maps.rfind('\n', name) + 1], "%p", reinterpret_cast<void**>(&ring));
  return std::atomic_ref(ring->taken).load();
}

TEST(Restart, AKillWithCommandsUnderWayFailsTheJobAndSaysSo) {
  Cluster cluster(2, {kWithGrace, "--heartbeat-limit=20s"});
  const SharedFlags shared;
  auto ranks = start_pair(cluster, [&](Job& job, const Counter& counter) {
    shared.await(0);
    expect_error(FARHEAP_JOB_FAILED,
                 {"rank 1 (node node-1)", "killed with 1 of the rank's commands under way"}, [&] {
                   if (job.rank() == 1) {
                     const impl::Ticket before = commands_taken();
                     job.signal(counter, 0);
                     EXPECT_TRUE(eventually([&] { return commands_taken() > before; }));
                   }
                   ++shared[1];
                   job.wait(counter, 2);
                 });
  });
  freeze(cluster.daemon(0).id());
  shared[0] = 1;
  shared.await(1, 2);
  cluster.end_daemon(1, SIGKILL);
  cluster.daemon(0).signal(SIGCONT);
  cluster.revive(1);
  expect_success(ranks);
}

/// Ends the second daemon for good.
void expect_loss(int signal, const std::vector<std::string>& its_rank_sees,
                 const std::vector<std::string>& the_other_sees) {
  Cluster cluster(2, {"--restart-grace=2s", "--heartbeat-limit=1s"});
  auto ranks = start_pair(cluster, [&](Job& job, const Counter& never) {
    expect_error(FARHEAP_JOB_FAILED, job.rank() == 1 ? its_rank_sees : the_other_sees,
                 [&] { job.wait(never, 1); });
  });
  cluster.end_daemon(1, signal);
  expect_success(ranks);
}

TEST(Restart, AJobFailsIfNoDaemonComesInTime) {
  expect_loss(SIGTERM, {"was stopped", "no other has taken its place within 2 s"},
              {"node node-1 was stopped", "did not come back within 2 s"});
  expect_loss(SIGKILL, {"has closed the connection", "within 1 s"}, {"node node-1", "within 1 s"});
}

TEST(Restart, SigintIsForGood) {
  expect_loss(SIGINT, {"the daemon of node node-1 was stopped"}, {"the daemon of node node-1 was stopped"});
}

TEST(Restart, ARankThatDiesWhileItsDaemonIsAwayIsNamed) {
  Cluster cluster(2, {kWithGrace, "--heartbeat-limit=1s"});
  const SharedFlags shared;
  auto ranks = cluster.start(4, [&](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    ++shared[0];
    expect_error(FARHEAP_JOB_FAILED, {"rank 3 (node node-1) did not come back"}, [&] { job.wait(never, 1); });
  });
  shared.await(0, 4);
  cluster.end_daemon(1);
  ranks.pop_back();
  cluster.revive(1);
  expect_success(ranks);
}

TEST(Restart, SoIsTheOnlyRankOfItsNodeThoughTheOtherDaemonRestartsToo) {
  for (const bool do_both_restart : {false, true}) {
    Cluster cluster(2, {"--restart-grace=1h", "--heartbeat-limit=1s"});
    auto ranks = start_pair(cluster, [](Job& job, const Counter& never) {
      expect_error(FARHEAP_JOB_FAILED, {"rank 1 (node node-1) did not come back"},
                   [&] { job.wait(never, 1); });
    });
    cluster.end_daemon(1);
    ranks.pop_back();
    if (do_both_restart) cluster.restart_daemon(0);
    cluster.revive(1);
    expect_success(ranks);
  }
}

TEST(Restart, ANewDaemonThatHasNoPeersSaysSoToAJobThatNeedsThem) {
  Cluster cluster(2, {kWithGrace});
  auto ranks = start_pair(cluster, [](Job& job, const Counter& never) {
    while (job.rank() == 0) pause();  // nothing can tell it, so it would wait out the grace
    expect_error(FARHEAP_JOB_FAILED, {"this daemon has no peers", "`listen`"}, [&] { job.wait(never, 1); });
  });
  cluster.end_daemon(1);
  cluster.revive(1, [](int, cli::Launch& launch) {
    for (const char* name : {"FARHEAP_LISTEN", "FARHEAP_REGISTRY"}) launch.variables.erase(name);
  });
  expect_success(ranks[1]);
}

TEST(Restart, ARankThatCouldNotComeBackSaysSoToAllAtOnce) {
  Cluster cluster(2, {kWithGrace});
  const SharedFlags shared;
  auto ranks = start_pair(cluster, [&](Job& job, const Counter& never) {
    std::vector<Descriptor> ballast;
    if (job.rank() == 1) {
      limit_descriptors(0, 256, LimitKind::soft_and_hard);
      while (ballast.empty() || ballast.back().get() < 200) ballast.emplace_back(dup(STDERR_FILENO));
    }
    const auto unkept = job.allocate<Byte>(64 * kMiB, Memory::host);
    ++shared[0];
    expect_error(FARHEAP_JOB_FAILED, {"rank 1 (node node-1)", "restarting", "ulimit -n"},
                 [&] { job.wait(never, 1); });
  });
  shared.await(0, 2);
  freeze(ranks[1].id());
  cluster.daemon(1).signal(SIGTERM);
  EXPECT_FALSE(cluster.daemon(1).wait(50ms)) << "it has not waited for its rank to be told";
  ranks[1].signal(SIGCONT);
  expect_success(cluster.daemon(1));
  expect_success(ranks);
}

TEST(Restart, MemoryThatOnlySomeRanksHadReleasedIsUsedAgainOnceAllHave) {
  constexpr std::size_t kBytes = 20 * kMiB;  // too many for a slab, so the space is reused at once
  Cluster cluster(2, {kWithGrace});
  const SharedFlags shared;
  auto ranks = start_pair(cluster, [&](Job& job, const Counter& /*counter*/) {
    std::optional<Array<Byte>> old = job.allocate<Byte>(kBytes, Memory::host);
    const Byte* const place = old->data();
    if (job.rank() == 0) old.reset();
    const auto before = job.allocate<Byte>(kBytes, Memory::host);
    ++shared[0];
    shared.await(1);
    const auto after = job.allocate<Byte>(kBytes, Memory::host);
    EXPECT_NE(after.data(), place);
    old.reset();
    EXPECT_EQ(job.allocate<Byte>(kBytes, Memory::host).data(), place);
    job.leave();
  });
  shared.await(0, 2);
  cluster.restart_daemon(0);
  shared[1] = 1;
  expect_success(ranks);
}

TEST(Restart, RanksThatHaveLeftAreNotWaitedFor) {
  Cluster cluster(3, {kWithGrace});
  const SharedFlags shared;
  auto ranks = cluster.start(6, [&](const Options& options) {
    Job job = join(options);
    const Counter counter = job.counter(Memory::host);
    if (job.rank() == 1 || job.rank() == 2) {
      shared.await(1);
      job.signal(counter, 3 - job.rank());
      job.wait(counter, 1);
      job.leave();
    } else {
      ++shared[0];
      job.leave();
    }
  });
  shared.await(0, 4);
  EXPECT_TRUE(eventually([&] {
    return run_program({"farheap", "jobs", "--socket", cluster.socket(0)})
               .out.find("ranks 0, 3-5 have left") != std::string::npos;
  }));
  for (const int node : {2, 0, 1}) cluster.restart_daemon(node);
  shared[1] = 1;
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
