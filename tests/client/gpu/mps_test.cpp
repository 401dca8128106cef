// A job that ends with kernels running leaves the other clients of its MPS server unharmed.
#include <sys/resource.h>

#include "common/environment.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

int run_shell(const std::string& script) {
  return cli::Process(cli::Launch{{"sh", "-c", script}}).wait_for_end().code;
}

/// A private MPS server, which every process that the test starts is a client of. The library waits only a
/// few seconds for the server to stop a client, so these tests need a quiet GPU.
class GpuUnderMps : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!kHasKernels) GTEST_SKIP() << "the tests were built without the CUDA Toolkit";
    if (run_shell("command -v nvidia-cuda-mps-control >/dev/null") != 0)
      GTEST_SKIP() << "MPS is not installed";
    for (const char* name : {"CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY"}) {
      former_[name] = variable(name);
      setenv(name, scratch_.path("").c_str(), 1);
    }
    ASSERT_EQ(run_shell("nvidia-cuda-mps-control -d"), 0);
  }

  void TearDown() override {
    if (!former_.empty()) run_shell("echo quit | timeout 30 nvidia-cuda-mps-control");
    for (const auto& [name, value] : former_) {
      unsetenv(name);
      if (value) setenv(name, value->c_str(), 1);
    }
  }

  /// Another job has a kernel waiting all through `failure_cases`, which must then finish.
  void beside_a_bystander(const std::function<void()>& failure_cases) const {
    const Cluster cluster(1);
    auto bystander = cluster.start(1, [&](const Options& options) {
      Job job = join(options);
      const Counter go = job.counter(Memory::host);
      job.on(nullptr).wait(go, 1);
      scratch_.write("waiting", "");
      EXPECT_TRUE(eventually([&] { return std::filesystem::exists(scratch_.path("over")); }));
      job.signal(go, 0);
      job.leave();
    });
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(scratch_.path("waiting")); }));
    failure_cases();
    scratch_.write("over", "");
    expect_success(bystander);
  }

  static void expect_nvshmem_ending(const std::string& how,
                                    const std::map<std::string, std::string>& variables = {}) {
    const Outcome outcome = run_program({"farheap", "run", "-n", "4", "--nodes", "2", "--",
                                         cli::sibling_program("farheap-nvshmem-failure-cases"), how},
                                        variables);
    SCOPED_TRACE(how + '\n' + outcome.err);
    EXPECT_EQ(outcome.code == 0, how == "host-ends-all");
    EXPECT_EQ(outcome.out.find("carried on"), std::string::npos);
    EXPECT_EQ(outcome.err.find("exited with status 3"), std::string::npos) << "a PE saw its kernel end";
    EXPECT_EQ(outcome.err.find("CUDA error"), std::string::npos);
  }

  Scratch scratch_;
  std::map<const char*, std::optional<std::string>> former_;
};

QUIET_GPU_TEST_F(GpuUnderMps, AFailingNvshmemJobHarmsNobodyElse) {
  beside_a_bystander([] {
    for (const char* how :
         {"killed", "host-bad-pe", "kernel-bad-pe", "kernel-bad-team", "exits-while-waiting",
          "terminated-while-waiting", "host-ends-all", "kernel-ends-all"}) {
      expect_nvshmem_ending(how);
    }
  });
}

QUIET_GPU_TEST_F(GpuUnderMps, NorDoesOneThatCannotAskMps) {
  beside_a_bystander([] {
    for (const char* how : {"killed", "kernel-bad-pe", "terminated-while-waiting", "host-ends-all"})
      expect_nvshmem_ending(how, {{"PATH", "/nonexistent"}});
  });
}

QUIET_GPU_TEST_F(GpuUnderMps, NorDoesARankThatEndsWhileItsStreamWaits) {
  const auto in_failure_handler = [](Job& job) {
    farheap_on_failure(
        job.handle(), [](const char*, void*) { farheap_exit(5); }, nullptr);
    job.abandon("it was told to");
    for (;;) pause();  // until the handler ends the process
  };
  const std::map<int, std::function<void(Job&)>> endings{{0, [](Job&) { std::exit(0); }},
                                                         {4, [](Job&) { farheap_exit(4); }},
                                                         {5, in_failure_handler},
                                                         {128 + SIGINT, [](Job&) { raise(SIGINT); }},
                                                         {128 + SIGABRT, [](Job&) { std::abort(); }},
                                                         {128 + SIGSEGV, [](Job&) { raise(SIGSEGV); }}};
  beside_a_bystander([&] {
    const Cluster cluster(1);
    for (const auto& ending : endings) {
      auto rank = cluster.start(1, [&](Options options) {
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        std::signal(SIGINT, SIG_DFL);  // a shell has it ignored in the background
        options.name = cat("ends-with-", ending.first);
        Job job = join(options);
        const Counter counter = job.counter(Memory::host);
        job.on(nullptr).signal(counter, 0);
        job.on(nullptr).wait(counter, 2);
        job.wait(counter, 1);
        ending.second(job);
      });
      EXPECT_EQ(rank.front().wait(kTestTimeout).value_or(cli::Exit{-1, 0}).code, ending.first);
    }
  });
}

QUIET_GPU_TEST_F(GpuUnderMps, NorDoesARankWithoutKernelsThatIsKilledWhilePutsArrive) {
  beside_a_bystander([] {
    const Cluster cluster(2);
    auto ranks = cluster.start(2, [](const Options& options) {
      Job job = join(options);
      auto words = job.allocate<std::uint64_t>(4096, Memory::gpu);
      const Counter rounds = job.counter(Memory::host);
      if (job.rank() == 1) {
        job.wait(rounds, 20);
        raise(SIGKILL);
      }
      const auto flood = [&] {
        for (;; job.signal(rounds, 1)) {
          for (std::size_t i = 0; i < words.size(); i += 2) job.put_value(&words[i], std::uint64_t{i}, 1);
        }
      };
      EXPECT_THROW(flood(), Error);
    });
    EXPECT_EQ(ranks[1].wait(kTestTimeout).value_or(cli::Exit{-1, 0}).code, 128 + SIGKILL);
    EXPECT_EQ(ranks[0].wait(kTestTimeout).value_or(cli::Exit{-1, 0}).code, 0);
  });
}

QUIET_GPU_TEST_F(GpuUnderMps, NorDoesARankThatFarheapRunHasToKill) {
  beside_a_bystander([] {
    const Outcome outcome =
        run_program({"farheap", "run", "-n", "1", "--nodes", "1", "--",
                     cli::sibling_program("farheap-nvshmem-failure-cases"), "ignores-the-launcher"});
    expect_words(outcome.err, {"was killed by signal 9"});
  });
}

/// This needs no GPU: a script stands in for the control program, and lists the rank's child, a stranger and
/// a client of another pid namespace.
TEST(MpsControl, FarheapRunStopsItsOwnClientsBeforeItKillsThem) {
  const Scratch scratch;
  scratch.write("control", "");
  const std::string control = scratch.write("nvidia-cuda-mps-control",
                                            cat(R"(#!/bin/sh
cd "$CUDA_MPS_PIPE_DIRECTORY"
read -r command server client
mkdir busy 2>/dev/null && echo "Cannot send command to MPS control daemon process" && exit 1
if [ "$command" = ps ]; then
  echo "PID ID SERVER DEVICE NAMESPACE COMMAND"
  echo "$(cat child) 1 76 GPU-0 1 sleep"
  echo "$(cat child) 2 77 GPU-0 )",
                                                namespace_of("pid"), R"( sleep"
  echo ")",
                                                getpid(), " 3 77 GPU-0 ", namespace_of("pid"), R"( stranger"
else
  kill -0 "$client" && echo "$command $server $client" >>terminated
  echo 0
fi
)"));
  std::filesystem::permissions(control, std::filesystem::perms::owner_all);
  const Outcome outcome = run_program({"farheap", "run", "-n", "1", "--nodes", "1", "--", "sh", "-c",
                                       "sleep 60 & echo $! >" + scratch.path("child")},
                                      {{"CUDA_MPS_PIPE_DIRECTORY", scratch.path("")},
                                       {"PATH", cat(scratch.path(""), ':', variable("PATH").value_or(""))}});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(read_file(scratch.path("terminated")), "terminate_client 77 " + read_file(scratch.path("child")));
}

}  // namespace
}  // namespace farheap::testing
