// What a runtime gets from `farheap_hooks`: a job's log lines, and waits that it can cut short.
#include <csignal>

#include "tests/harness/account.hpp"

namespace farheap::testing {
namespace {

struct Interpreter {
  /// Like `farheap::join`, which has no hooks.
  Job join(const Options& place) {
    const farheap_options options{
        .struct_size = sizeof options,
        .socket = place.socket.c_str(),
        .name = place.name.c_str(),
        .rank = place.rank,
        .size = place.size,
        .hooks = {[](farheap_log_level level, const char* line, void* self) {
                    static_cast<Interpreter*>(self)->lines += cat(level, ' ', line, '\n');
                  },
                  [](void* self) { return static_cast<Interpreter*>(self)->answer() ? 1 : 0; }, this},
        .machines = place.machines};
    farheap_job* handle = nullptr;
    impl::check(farheap_join(&options, &handle));
    return Job(handle);
  }

  void expect_interruption(farheap_status status, const std::function<void()>& call) {
    is_interrupted = true;
    expect_error(status, {"interrupted"}, call);
    is_interrupted = false;
  }

  bool answer() const {
    if (when_asked) when_asked();
    return is_interrupted;
  }

  std::function<void()> when_asked;
  std::string lines;
  bool is_interrupted = false;
};

TEST(Hooks, AWaitLooksOnceMoreBeforeItGivesUp) {
  const Cluster cluster(1);
  auto ranks = cluster.start(1, [](const Options& options) {
    Interpreter interpreter;
    const Job job = interpreter.join(options);
    const auto word = job.allocate<int>(1, Memory::host);
    interpreter.when_asked = [&] { word[0] = 1; };
    interpreter.is_interrupted = true;
    EXPECT_EQ(job.wait(all_of(word.data(), 1, Compare::equal, 1)), 1);
    interpreter.is_interrupted = false;
    interpreter.when_asked = nullptr;
  });
  expect_success(ranks);
}

TEST(Hooks, AJoinAndAWaitOnACounterOrARequestCanBeTriedAgain) {
  Cluster cluster(2);
  auto ranks = cluster.start(2, [&](const Options& options) {
    Interpreter interpreter;
    if (options.rank == 0) {
      Options lonely = options;
      lonely.name = "lonely";
      for (int turn = 0; turn < 2; ++turn)
        interpreter.expect_interruption(FARHEAP_INTERRUPTED, [&] { interpreter.join(lonely); });
    }
    Job job = interpreter.join(options);
    expect_words(interpreter.lines, {cat(FARHEAP_LOG_INFO, " rank ", job.rank(), " joined 'test'")});
    auto arrived = job.counter(Memory::host);
    const auto word = job.allocate<int>(1, Memory::host);
    if (job.rank() == 0) interpreter.expect_interruption(FARHEAP_INTERRUPTED, [&] { job.wait(arrived, 1); });
    job.barrier();
    if (job.rank() == 1) job.signal(arrived, 0);
    if (job.rank() == 0) {
      job.wait(arrived, 1);
      freeze(cluster.daemon(1).id());
      const int seven = 7;
      job.put(word.data(), &seven, 1, 1);
      Request request = job.request();
      interpreter.expect_interruption(FARHEAP_INTERRUPTED, [&] { request.wait(); });
      interpreter.expect_interruption(FARHEAP_INTERRUPTED, [&] { interpreter.join(cluster.options(1, 2)); });
      kill(cluster.daemon(1).id(), SIGCONT);
      request.wait();
    }
    job.barrier();
    EXPECT_EQ(word[0], 7 * job.rank());
  });
  expect_success(ranks);
}

TEST(Hooks, AnInterruptedBarrierOrAllocationFailsTheJobOnEveryRank) {
  const Cluster cluster(1);
  const std::vector<std::function<void(Job&)>> calls{[](Job& job) { job.barrier(); },
                                                     [](Job& job) { job.allocate<int>(1, Memory::host); }};
  auto ranks = cluster.start(2, [&](const Options& options) {
    for (const auto& call : calls) {
      Interpreter interpreter;
      Job job = interpreter.join(options);
      auto never = job.counter(Memory::host);
      if (job.rank() == 0) interpreter.expect_interruption(FARHEAP_JOB_FAILED, [&] { call(job); });
      expect_error(FARHEAP_JOB_FAILED, {"rank 0", "it was interrupted"}, [&] { job.wait(never, 1); });
    }
  });
  expect_success(ranks);
}

TEST(Hooks, TheyServeTheSearchForADaemon) {
  SKIP_BESIDE_A_SYSTEM_DAEMON();
  const Account account;
  cli::Process rank(checked([&] {
    account.log_in();
    Interpreter interpreter;
    interpreter.expect_interruption(FARHEAP_INTERRUPTED,
                                    [&] { interpreter.join({.rank = 1, .size = 2, .machines = 2}); });
    interpreter.join({.size = 1});
    expect_words(interpreter.lines, {cat(FARHEAP_LOG_WARNING, " no daemon runs, so rank 0 has started one")});
  }));
  expect_success(rank);
}

}  // namespace
}  // namespace farheap::testing
