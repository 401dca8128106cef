// Seeded faults at random moments, under checked traffic. Whatever happens, no rank hangs, no byte is wrong
// and no daemon keeps a job's memory; and a job fails only if one of its faults may fail it.
#include <random>

#include "tests/harness/delay.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

constexpr int kNodes = 3;
constexpr Duration kHeartbeatLimit = 2s;

enum class Fault {
  // A job outlasts these.
  restart,
  restart_two,
  pause_daemon,
  pause_rank,
  // The survivors of this one regroup.
  kill_rank,
  // These may fail it.
  kill_daemon,
  silence_daemon,
  cut_link,
};

class Round {
 public:
  Round(Cluster& cluster, const std::optional<NetnsCluster>& netns, std::uint64_t seed)
      : cluster_(cluster), netns_(netns), random_(seed), name_(cat("round-", seed)) {}

  void play() {
    using enum Fault;
    constexpr std::array kOdds{restart,     restart,      restart,        restart,   restart_two,
                               restart_two, pause_daemon, pause_rank,     kill_rank, kill_rank,
                               kill_daemon, kill_daemon,  silence_daemon, cut_link};
    std::vector<Fault> faults(1 + below(2));
    for (Fault& fault : faults) fault = kOdds.at(below(kOdds.size()));
    const Fault worst = std::ranges::max(faults);
    const bool regroups = faults == std::vector{kill_rank};
    const int size = 2 + below(4);

    ranks_ = cluster_.start(size, [&](Options options) {
      options.name = name_;
      take_part(options, worst >= kill_rank, regroups);
    });
    joined_.await(0, size);
    for (const Fault fault : faults) {
      let_time_pass(std::chrono::microseconds(below(40'000)));
      cause(fault);
    }
    if (!ranks_.empty()) workload_.await_progress(ranks_);
    workload_.stop();
    expect_success(ranks_);
  }

 private:
  int below(std::size_t end) { return static_cast<int>(random_() % end); }

  void take_part(const Options& options, bool may_fail, bool regroups) const {
    Job job = join(options);
    ++joined_[0];
    try {
      workload_.work(job);
      job.leave();
    } catch (const Error& error) {
      if (!may_fail || error.status() != FARHEAP_JOB_FAILED) throw;
      if (!regroups) return;
      Job next = job.regroup().first;
      EXPECT_EQ(next.size(), job.size() - 1);
      workload_.work(next);
      next.leave();
    }
  }

  void halt(const cli::Process& process, Duration time) {
    process.signal(SIGSTOP);
    let_time_pass(time);
    process.signal(SIGCONT);
  }

  void cause(Fault fault) {
    const int node = below(kNodes);
    const int next = (node + 1) % kNodes;
    const std::chrono::milliseconds moment(below(200));
    switch (fault) {
      case Fault::restart:
        return cluster_.restart_daemon(node);
      case Fault::restart_two:
        cluster_.daemon(next).signal(SIGTERM);
        let_time_pass(moment / 20);
        cluster_.restart_daemon(node);
        return cluster_.restart_daemon(next);
      case Fault::pause_daemon:
        return halt(cluster_.daemon(node), moment);
      case Fault::pause_rank:
        return halt(ranks_.at(below(ranks_.size())), moment);
      case Fault::kill_rank:
        return below(2) == 0 ? ranks_.pop_front() : ranks_.pop_back();
      case Fault::kill_daemon:
        return cluster_.restart_daemon(node, SIGKILL);
      case Fault::silence_daemon:
        return halt(cluster_.daemon(node), kHeartbeatLimit * 3 / 4 + 8 * moment);
      case Fault::cut_link:
        return cut(node, below(2), 8 * moment);
    }
  }

  void cut(int node, int nic, Duration time) {
    const NetnsCluster::Cut how = below(2) == 0 ? NetnsCluster::Cut::cable : NetnsCluster::Cut::silent;
    if (!netns_) return;
    netns_->cut(node, nic, how);
    let_time_pass(time);
    netns_->restore(node, nic);
  }

  Cluster& cluster_;
  const std::optional<NetnsCluster>& netns_;
  std::mt19937_64 random_;
  std::string name_;
  SharedFlags joined_;
  Workload workload_;
  std::deque<cli::Process> ranks_;
};

void expect_baseline(Cluster& cluster) {
  for (int node = 0; node < kNodes; ++node) {
    EXPECT_TRUE(eventually([&] {
      const cli::Status status = cli::fetch_status(cluster.socket(node));
      return status.jobs.empty() && status.nodes.size() == kNodes && status.daemon.registry_problem().empty();
    })) << "node "
        << node << " keeps a job, or is not back in the cluster";
    EXPECT_TRUE(eventually([&] { return memory_held_by(cluster.daemon(node).id()) == 0; }))
        << "node " << node;
  }
}

class RandomFaults : public ::testing::TestWithParam<std::string> {};

TEST_P(RandomFaults, LeaveNoHangNoWrongByteAndNoLeak) {
  std::optional<NetnsCluster> netns;
  if (NetnsCluster::is_possible()) netns.emplace(kNodes);
  Cluster cluster(kNodes,
                  {"--transport=" + GetParam(), "--restart-grace=60s",
                   "--heartbeat-limit=" + format_duration(kHeartbeatLimit)},
                  "farheapd", netns ? netns->hosting() : Cluster::Adapt());
  expect_baseline(cluster);
  for_each_seed(GetParam() == "ucx" ? 1'000'000 : 0, 6, [&](std::uint64_t seed) {
    Round(cluster, netns, seed).play();
    expect_baseline(cluster);
  });
}

INSTANTIATE_TEST_SUITE_P(Over, RandomFaults, ::testing::Values("libfabric", "ucx"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace farheap::testing
