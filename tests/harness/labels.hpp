// The labels by which tests declare that they need a GPU. They are all that tests/run-on-gpu selects by.
//
// A labelled test is skipped on a machine without a GPU, or fails there if FARHEAP_TESTS_NEED_GPU is set. The
// harness offers no other way to ask for a GPU, so a test that needs one and lacks its label fails in CI.
#pragma once

#include <gtest/gtest.h>

#include <string>

namespace farheap::testing {

/// Every label but `none` includes `gpu`.
enum class Label {
  none,
  gpu,      ///< The test needs a GPU.
  quiet,    ///< The test also has a deadline that a GPU busy with other tests can miss, so it runs alone.
  kernels,  ///< The test also runs kernels, and is therefore repeated under MPS.
  /// A kernel of the test also needs the whole GPU. It would wait for other tests' waiting kernels, and keep
  /// out the kernels that those wait for. So no other test uses the MPS server meanwhile.
  whole_gpu,
};

/// Labels a test, with all its parameters if it has any. The result exists only to initialise a static.
bool label_test(const char* suite, const char* test, Label label);

/// Labels every test of `suite` for the parameter that is called `name`, and returns `name`. Call it from the
/// function that names the parameters in INSTANTIATE_TEST_SUITE_P.
std::string label_parameter(const char* suite, std::string name, Label label);

/// If both the test and its parameter have a label, this is the one that comes later in `Label`.
Label label_of(const ::testing::TestInfo& test);
/// The label of the test that is running.
Label current_label();

/// Whether the tests were built with the CUDA Toolkit, without which they have no kernels.
#ifdef FARHEAP_KERNELS
inline constexpr bool kHasKernels = true;
#else
inline constexpr bool kHasKernels = false;
#endif

#define FARHEAP_LABELLED_TEST(label, DEFINE, Suite, Name)                              \
  [[maybe_unused]] const bool kIsLabelled##Suite##Name =                               \
      ::farheap::testing::label_test(#Suite, #Name, ::farheap::testing::Label::label); \
  DEFINE(Suite, Name)

// These are GoogleTest's TEST, TEST_F and TEST_P with a label.
#define GPU_TEST(Suite, Name) FARHEAP_LABELLED_TEST(gpu, TEST, Suite, Name)
#define GPU_TEST_F(Suite, Name) FARHEAP_LABELLED_TEST(gpu, TEST_F, Suite, Name)
#define GPU_TEST_P(Suite, Name) FARHEAP_LABELLED_TEST(gpu, TEST_P, Suite, Name)
#define QUIET_GPU_TEST_F(Suite, Name) FARHEAP_LABELLED_TEST(quiet, TEST_F, Suite, Name)
#define KERNEL_TEST(Suite, Name) FARHEAP_LABELLED_TEST(kernels, TEST, Suite, Name)
#define KERNEL_TEST_F(Suite, Name) FARHEAP_LABELLED_TEST(kernels, TEST_F, Suite, Name)
#define KERNEL_TEST_P(Suite, Name) FARHEAP_LABELLED_TEST(kernels, TEST_P, Suite, Name)
#define WHOLE_GPU_TEST(Suite, Name) FARHEAP_LABELLED_TEST(whole_gpu, TEST, Suite, Name)
#define WHOLE_GPU_TEST_F(Suite, Name) FARHEAP_LABELLED_TEST(whole_gpu, TEST_F, Suite, Name)

}  // namespace farheap::testing
