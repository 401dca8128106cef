// Daemons, workers and whole jobs that are stopped and may run again.
#include <algorithm>

#include "farheap/endpoint.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/stopped_thread.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

/// What rank 0 does without end to rank 1's array, or rank 1 to its own.
enum class Flood { long_puts, values, gets };

std::ostream& operator<<(std::ostream& out, Flood flood) {
  return out << std::array{"long_puts", "values", "gets"}.at(static_cast<std::size_t>(flood));
}

class LateWrites : public ::testing::TestWithParam<Flood> {};

TEST_P(LateWrites, DoNotLandOnceARankHasGivenUpItsStoppedDaemon) {
  enum : std::uint8_t { flooding, failed, woken };
  constexpr std::size_t kBytes = 32 * kMiB;
  Cluster cluster(2, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const auto array = job.allocate<Byte>(kBytes, Memory::host);
    const Counter never = job.counter(Memory::host);
    if (job.rank() == 0) std::fill_n(array.data(), kBytes, 7);
    job.barrier();
    expect_error(FARHEAP_JOB_FAILED, {}, [&] {
      if (job.rank() != (GetParam() == Flood::gets ? 1 : 0)) job.wait(never, 1);
      for (std::size_t i = 0;; ++i) {
        if (GetParam() == Flood::long_puts) job.put(array.data(), array.data(), kBytes, 1);
        if (GetParam() == Flood::gets) job.get(array.data(), array.data(), kBytes, 0);
        if (GetParam() == Flood::values) job.put_value(&array[i * 4099 % kBytes], Byte{7}, 1);
        if (i == (GetParam() == Flood::values ? 10'000 : 1)) ++shared[flooding];
      }
    });
    if (job.rank() == 0) return;
    std::fill_n(array.data(), kBytes, 0);
    ++shared[failed];
    shared.await(woken);
    EXPECT_EQ(std::count(array.begin(), array.end(), 0), kBytes);
  });
  shared.await(flooding);
  freeze(cluster.daemon(1).id());
  shared.await(failed);
  cluster.daemon(1).signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return memory_held_by(cluster.daemon(1).id()) == 0; }));
  ++shared[woken];
  expect_success(ranks);
}

INSTANTIATE_TEST_SUITE_P(Of, LateWrites, ::testing::Values(Flood::long_puts, Flood::values, Flood::gets),
                         ::testing::PrintToStringParamName());

TEST(Stopped, ALocalRankThatHasNotYetReadOfTheFailureWritesNoMore) {
  enum : std::uint8_t { joined, failed, tried };
  const Cluster cluster(1);
  const SharedFlags shared;
  auto ranks = cluster.start(3, [&](const Options& options) {
    Job job = join(options);
    const auto word = job.allocate<int>(1, Memory::host);
    const Counter never = job.counter(Memory::host);
    ++shared[joined];
    if (job.rank() == 0) {
      while (shared[failed] == 0) continue;  // so that it wakes with nothing to do but put
      expect_error(FARHEAP_JOB_FAILED, {"rank 2"}, [&] { job.put_value(word.data(), 1, 1); });
      ++shared[tried];
      return;
    }
    expect_error(FARHEAP_JOB_FAILED, {"rank 2"}, [&] { job.wait(never, 1); });
    ++shared[failed];
    shared.await(tried);
    EXPECT_EQ(word[0], 0);
  });
  shared.await(joined, 3);
  freeze(ranks[0].id());
  ranks.pop_back();
  shared.await(failed);
  ranks[0].signal(SIGCONT);
  expect_success(ranks);
}

TEST(Stopped, AJobThatIsSuspendedWithItsDaemonsGoesOn) {
  Cluster cluster(2, {"--heartbeat-limit=1s"});
  const Workload workload;
  auto ranks = cluster.start(3, [&](const Options& options) {
    Job job = join(options);
    workload.work(job);
    job.leave();
  });
  workload.await_progress(ranks);
  std::vector<const cli::Process*> all{&cluster.daemon(1), &cluster.daemon(0)};
  for (const cli::Process& rank : ranks) all.push_back(&rank);
  for (const cli::Process* process : all) {
    process->signal(SIGSTOP);
    if (process == all.front()) let_time_pass(220ms);  // the other has a call to it under way
  }
  let_time_pass(1500ms);
  std::ranges::reverse(all);
  for (const cli::Process* process : all) process->signal(SIGCONT);
  workload.await_progress(ranks);
  workload.stop();
  expect_success(ranks);
}

TEST(Stopped, AWorkerThatIsStuckFailsItsJobsAndTheDaemonServesAgainWithIt) {
  Cluster cluster(1, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  auto ranks = cluster.start(1, [&](const Options& options) {
    Job job = join(options);
    const auto own = allocate_shareably(100, Memory::host);
    const Registration registration = job.register_memory(own.get(), 100);
    ++shared[0];
    shared.await(1);
    Byte got = 0;
    expect_error(FARHEAP_JOB_FAILED, {"a proxy worker of node node-0 has been stuck for 1 s", "restart"},
                 [&] { job.get(&got, registration.remote(), 0, 1); });
  });
  shared.await(0);
  {
    const StoppedThread worker(cluster.daemon(0).id(), "farheap-proxy");
    if (!worker) GTEST_SKIP() << "this process may not trace its children";
    ++shared[1];
    expect_success(ranks);
  }
  EXPECT_TRUE(eventually([&] { return memory_held_by(cluster.daemon(0).id()) == 0; }));
  cluster.run(2, [](Job& job) { job.barrier(); });
}

TEST(Stopped, AWorkerThatIsStuckEndsAnEndpointsWait) {
  Cluster cluster(1, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  cli::Process process(checked([&] {
    const Endpoint endpoint = attach({cluster.socket(0)});
    const Region exported = endpoint.export_new(100, Memory::host);
    const Region opened = endpoint.open_handle(exported.handle());
    ++shared[0];
    shared.await(1);
    Byte got = 0;
    expect_error(FARHEAP_UNAVAILABLE, {"silent"}, [&] { opened.get(&got, 0, 1); });
  }));
  shared.await(0);
  const StoppedThread worker(cluster.daemon(0).id(), "farheap-proxy");
  if (!worker) GTEST_SKIP() << "this process may not trace its children";
  ++shared[1];
  expect_success(process);
}

}  // namespace
}  // namespace farheap::testing
