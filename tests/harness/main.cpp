// The `main` of the test programs. It takes GoogleTest's flags and two more:
//
//   --label=gpu|kernels  selects only the tests that have the label
//   --list-labels        prints each labelled test with its labels, and runs nothing
#include <iostream>
#include <string>
#include <vector>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/gpus.hpp"
#include "tests/harness/labels.hpp"

namespace farheap::testing {
namespace {

/// GoogleTest does not run a test that has been skipped or has failed fatally by the time that it starts.
class GpuRequirement : public ::testing::EmptyTestEventListener {
  void OnTestStart(const ::testing::TestInfo& test) override {
    if (gpu_count() > 0 || label_of(test) == Label::none) return;
    if (variable("FARHEAP_TESTS_NEED_GPU")) FAIL() << "there is no GPU";
    GTEST_SKIP() << "there is no GPU";
  }
};

class SharedProcesses : public ::testing::Environment {
  void TearDown() override { FabricTest::stop_shared_processes(); }
};

std::vector<const ::testing::TestInfo*> registered_tests() {
  std::vector<const ::testing::TestInfo*> tests;
  const ::testing::UnitTest& program = *::testing::UnitTest::GetInstance();
  for (int i = 0; i < program.total_test_suite_count(); ++i) {
    const ::testing::TestSuite& suite = *program.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) tests.push_back(suite.GetTestInfo(j));
  }
  return tests;
}

std::string full_name(const ::testing::TestInfo& test) {
  return cat(test.test_suite_name(), '.', test.name());
}

void list_labels() {
  for (const ::testing::TestInfo* test : registered_tests()) {
    const Label label = label_of(*test);
    if (label == Label::gpu) std::cout << full_name(*test) << " gpu\n";
    if (label == Label::quiet) std::cout << full_name(*test) << " gpu quiet\n";
    if (label == Label::kernels) std::cout << full_name(*test) << " gpu kernels\n";
    if (label == Label::whole_gpu) std::cout << full_name(*test) << " gpu kernels whole_gpu\n";
  }
}

/// Adds every test without the label to what --gtest_filter leaves out.
void select_label(Label label) {
  std::string& filter = ::testing::GTEST_FLAG(filter);
  if (filter.find('-') == std::string::npos) filter += '-';
  for (const ::testing::TestInfo* test : registered_tests()) {
    if (label_of(*test) < label) filter += ':' + full_name(*test);
  }
}

/// GoogleTest would otherwise print the whole of the filter that `select_label` makes.
class FilterReset : public ::testing::EmptyTestEventListener {
  void OnTestProgramStart(const ::testing::UnitTest& /*program*/) override {
    ::testing::GTEST_FLAG(filter) = "*";
  }
};

int run_tests(const std::vector<std::string>& flags) {
  ::testing::TestEventListeners& listeners = ::testing::UnitTest::GetInstance()->listeners();
  for (const std::string& flag : flags) {
    if (flag == "--list-labels") {
      list_labels();
      return 0;
    }
    if (flag == "--label=gpu" || flag == "--label=kernels") {
      select_label(flag == "--label=gpu" ? Label::gpu : Label::kernels);
      listeners.Append(new FilterReset);
    } else if (flag != "--help" && flag != "-h") {
      std::cerr << "there is no flag " << flag << "; besides GoogleTest's, there are --label=gpu, "
                << "--label=kernels and --list-labels\n";
      return 2;
    }
  }
  listeners.Append(new GpuRequirement);
  ::testing::AddGlobalTestEnvironment(new SharedProcesses);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace farheap::testing

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  return farheap::testing::run_tests({arguments + 1, arguments + count});
}
