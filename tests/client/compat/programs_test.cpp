// Runs the OpenSHMEM and NVSHMEM test programs as jobs, and looks at how they end.
#include <filesystem>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

Outcome launch(int ranks, int nodes, const std::string& program, const std::string& argument,
               const std::map<std::string, std::string>& variables = {}) {
  return run_program({"farheap", "run", "-n", cat(ranks), "--nodes", cat(nodes), "--",
                      cli::sibling_program(program), argument},
                     variables);
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void expect_suite_passes(int ranks, int nodes, const std::string& program) {
  const Outcome outcome =
      launch(ranks, nodes, program, "--gtest_filter=*",
             {{"GTEST_BRIEF", "1"}, {"GTEST_TOTAL_SHARDS", "1"}, {"GTEST_SHARD_INDEX", "0"}});
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_EQ(occurrences(outcome.out, "[  PASSED  ]"), ranks) << outcome.out;
  EXPECT_EQ(occurrences(outcome.out, "[  PASSED  ] 0"), 0) << "no test has run";
}

struct FailureCase {
  std::string how;
  int code;
  std::string words;
  std::size_t reporting_ranks;  // how many ranks say them
};

/// No rank may go on, and each must end by itself and not by the launcher's signal.
void expect_ending(const std::string& program, const FailureCase& failure_case) {
  const Outcome outcome = launch(4, 2, program, failure_case.how);
  SCOPED_TRACE(failure_case.how + '\n' + outcome.err);
  if (failure_case.code >= 0) {
    EXPECT_EQ(outcome.code, failure_case.code);
  }
  EXPECT_EQ(occurrences(outcome.err, "farheap: "), failure_case.reporting_ranks);
  EXPECT_GE(occurrences(outcome.err, failure_case.words), failure_case.reporting_ranks);
  EXPECT_EQ(occurrences(outcome.err, "signal"), failure_case.how.starts_with("killed") ? 1 : 0);
  EXPECT_EQ(occurrences(outcome.err, "exited with status") > 0, failure_case.code != 0);
  EXPECT_EQ(occurrences(outcome.out, "carried on"), 0);
}

/// The launcher gives the status of whichever rank it sees end first.
constexpr int kAnyFailure = -1;

TEST(Shmem, ItsSuitePassesOnOneNode) { expect_suite_passes(2, 1, "farheap-shmem-tests"); }

TEST(Shmem, ItsSuitePassesOverTwoNodes) { expect_suite_passes(4, 2, "farheap-shmem-tests"); }

TEST(Shmem, EveryPeEndsAndSaysWhyWhereverItIs) {
  for (const FailureCase& failure_case : std::vector<FailureCase>{
           {"killed", kAnyFailure, "rank 3 (node node-1) disconnected", 3},
           {"killed-late", kAnyFailure, "rank 3 (node node-1) disconnected", 3},
           {"exits", kAnyFailure, "rank 3 (node node-1) gave up: it exited with status 7", 3},
           {"bad-pe", 1, "shmem_long_p: there is no rank 4", 4},
           {"bad-pe-of-constant", 1, "shmem_long_g: there is no rank 4", 4},
           {"bad-pe-of-constant-rows", 1, "there is no rank -1", 4},
           {"bad-address", 1, "shmem_long_p: the destination", 4},
           {"bad-free", 1, "is not the start of a symmetric allocation", 4},
           {"bad-context", 1, "SHMEM_CTX_INVALID", 4},
           {"bad-comparison", 1, "no comparison 77", 4},
           {"bad-set", 1, "not in the active set", 4},
           {"bad-unlock", 1, "does not hold the lock", 4},
           {"disagree", 1, "ranks 1, 3 called all-reduce of 8 bytes", 4},
           {"unlike-types", 1, "ranks 1, 3 called all-gather of 0 bytes (double)", 4},
           {"too-early", 1, "shmem_barrier_all: the library is not initialised", 4}}) {
    expect_ending("farheap-shmem-failure-cases", failure_case);
  }
}

TEST(Shmem, ABroadcastOfConstantsNeedsARootToo) {
  const Outcome outcome = launch(1, 1, "farheap-shmem-failure-cases", "bad-root-of-constant");
  EXPECT_EQ(outcome.code, 1);
  expect_words(outcome.err, {"shmem_long_broadcast", "its root is not a rank of the team"});
}

TEST(Shmem, AGlobalExitEndsAllWithItsStatusAndTheirOutput) {
  expect_ending("farheap-shmem-failure-cases", {"ends-all-well", 0, "", 0});
  const Outcome outcome = launch(4, 2, "farheap-shmem-failure-cases", "ends-all-badly");
  EXPECT_EQ(occurrences(outcome.err, "exited with status 9"), 4) << outcome.err;
  EXPECT_EQ(occurrences(outcome.out, "was here"), 4);
}

TEST(Shmem, SomeFailureCasesLeaveTheJobWell) {
  for (const FailureCase& failure_case : std::vector<FailureCase>{
           {"mismatch", 0, "returns null: ranks disagree: ranks 0-2 asked for 100 bytes", 4},
           {"forks", 0, "not in a forked child", 4},
           {"no-finalize", 0, "", 0},
           {"allocates-while-freeing", 0, "", 0},
           {"splits-on-threads", 0, "", 0},
           {"too-many-teams", 0, "makes no team", 5},
           {"again", 0, "", 0}}) {
    expect_ending("farheap-shmem-failure-cases", failure_case);
  }
}

/// Rank 0 runs the plain build, and rank 1 the one that `command` starts.
Outcome run_beside_plain_build(const std::string& command) {
  const std::string script =
      cat("[ $FARHEAP_RANK = 0 ] && exec ", cli::sibling_program("farheap-shmem-plain"), "; exec ", command);
  return run_program({"farheap", "run", "-n", "2", "--nodes", "1", "--", "sh", "-c", script});
}

TEST(Shmem, ABuildWhoseVariablesLieDifferentlyIsRefused) {
  const Outcome outcome = run_beside_plain_build(cli::sibling_program("farheap-shmem-swapped"));
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(occurrences(outcome.err, "same program, and rank 1 runs another build than rank 0"), 2)
      << outcome.err;
}

TEST(Shmem, AStrippedCopyIsTheSameProgram) {
  const Outcome outcome = run_beside_plain_build(cli::sibling_program("farheap-shmem-stripped"));
  EXPECT_EQ(outcome.code, 0) << outcome.err;
}

TEST(Shmem, TheStandardVariablesAreTaken) {
  const Outcome outcome =
      launch(2, 1, "farheap-shmem-failure-cases", "no-finalize",
             {{"SHMEM_VERSION", "1"}, {"SHMEM_INFO", "1"}, {"SHMEM_SYMMETRIC_SIZE", "1"}});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(occurrences(outcome.out, "OpenSHMEM 1.5 by farheap"), 1);
  expect_words(outcome.out, {"SHMEM_SYMMETRIC_SIZE"});
}

const std::map<std::string, std::string> kNoGpu{{"CUDA_VISIBLE_DEVICES", "-1"},
                                                {"NVSHMEM_SYMMETRIC_SIZE", "1"}};

TEST(Nvshmem, StartsPlainlyOrByOpenShmemAndKnowsItsNode) {
  for (const char* how : {"plain", "shmem"}) {
    const Outcome outcome = launch(3, 2, "farheap-nvshmem-starts", how, kNoGpu);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    expect_words(outcome.out, {"PE 0 of 3 has 2 on its node and 2 with its local index",
                               "PE 1 of 3 has 2 on its node and 1", "PE 2 of 3 has 1 on its node and 2"});
  }
}

TEST(Nvshmem, ForkedProcessesMeetByAUniqueIdAndCanDoSoAgain) {
  const Outcome outcome = launch(1, 1, "farheap-nvshmem-starts", "forked", kNoGpu);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(occurrences(outcome.out, "of 3 has 3 on its node"), 6);
  expect_words(outcome.err, {"not from farheap's nvshmemx_get_uniqueid"});
}

void expect_two_jobs_by_mpi(const std::string& mpi, std::vector<std::string> launcher) {
  const std::string program =
      std::filesystem::canonical("/proc/self/exe").replace_filename("farheap-nvshmem-starts-" + mpi);
  if (!std::filesystem::exists(program)) GTEST_SKIP() << "the tests were built without " << mpi;
  launcher.insert(launcher.begin(), {"farheap", "run", "-n", "1", "--nodes", "1", "--", "mpiexec." + mpi});
  launcher.insert(launcher.end(), {"-n", "4", program, "mpi"});
  const Outcome outcome = run_program(launcher, {{"CUDA_VISIBLE_DEVICES", "-1"}, {"UCX_TLS", "self,posix"}});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  for (const char* line : {"PE 0 of 2", "PE 1 of 2"})
    EXPECT_EQ(occurrences(outcome.out, line), 2) << outcome.out;
  expect_words(outcome.err, {"call MPI_Init first"});
}

TEST(Nvshmem, EachCommunicatorOfOpenMpiIsAJob) {
  expect_two_jobs_by_mpi("openmpi", {"--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca",
                                     "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"});
}

TEST(Nvshmem, EachCommunicatorOfMpichIsAJob) {
  expect_two_jobs_by_mpi("mpich", {"-launcher", "fork", "-iface", "lo"});
}

TEST(Nvshmem, WhatIsMissingIsNamed) {
  const Outcome without_mpi = launch(1, 1, "farheap-nvshmem-starts", "mpi", kNoGpu);
  EXPECT_EQ(without_mpi.code, 1);
  expect_words(without_mpi.err, {"nvshmemx_init_attr: the process has no MPI_Initialized"});
  const Outcome without_gpu = launch(2, 1, "farheap-nvshmem-starts", "no-gpu", kNoGpu);
  EXPECT_EQ(without_gpu.code, 0);
  EXPECT_EQ(occurrences(without_gpu.err, "nvshmem_malloc: returns null"), 2) << without_gpu.err;
}

class NvshmemOnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!kHasKernels) GTEST_SKIP() << "the tests were built without the CUDA Toolkit";
  }
};

WHOLE_GPU_TEST_F(NvshmemOnGpu, ItsSuitePassesOnOneNode) {
  expect_suite_passes(2, 1, "farheap-nvshmem-tests");
}

WHOLE_GPU_TEST_F(NvshmemOnGpu, ItsSuitePassesOverTwoNodes) {
  expect_suite_passes(3, 2, "farheap-nvshmem-tests");
}

KERNEL_TEST_F(NvshmemOnGpu, EveryPeEndsAndSaysWhyWhereverItsKernelIs) {
  for (const FailureCase& failure_case :
       std::vector<FailureCase>{{"killed", kAnyFailure, "rank 3 (node node-1) disconnected", 3},
                                {"host-bad-pe", 1, "nvshmem_int_p: there is no rank -1", 4},
                                {"kernel-bad-pe", 1, "a kernel of rank 3 (node node-1) addressed rank 4", 4},
                                {"exits-while-waiting", kAnyFailure, "gave up: it exited with status 7", 3},
                                {"host-ends-all", 0, "", 0},
                                {"kernel-bad-team", 1, "a kernel of rank 3 (node node-1) gave up", 4},
                                {"kernel-ends-all", 9, "", 0},
                                {"no-finalize", 0, "", 0}}) {
    expect_ending("farheap-nvshmem-failure-cases", failure_case);
  }
  expect_words(launch(1, 1, "farheap-nvshmem-failure-cases", "kernel-bad-team").err,
               {"gave up: the team is NVSHMEM_TEAM_INVALID"});
}

KERNEL_TEST_F(NvshmemOnGpu, AKernelThatIsLaunchedTooEarlySaysSo) {
  const Outcome outcome =
      run_program({"farheap-nvshmem-failure-cases", "too-early"}, {{"CUDA_MPS_PIPE_DIRECTORY", "/dev/null"}});
  EXPECT_EQ(outcome.code, 3);
  expect_words(outcome.err, {"launched before NVSHMEM had a GPU"});
}

}  // namespace
}  // namespace farheap::testing
