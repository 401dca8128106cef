// The fixture of the tests that run on the stand-in for libcuda.so.1.
#pragma once

#include <nlohmann/json.hpp>

#include "common/cuda/gpu.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

/// All processes that a test starts get the node that it has described.
class DescribedNode : public ::testing::Test {
 protected:
  DescribedNode();
  ~DescribedNode() override;

  /// Takes the description in nodes/NAME.json, with the keys of `changes` replaced. A process keeps the
  /// description that it has read when it started CUDA.
  void describe(const std::string& name, const nlohmann::json& changes = nlohmann::json::object()) const;
  /// Describes a node that has these links.
  void describe_links(const std::vector<std::string>& links) const {
    describe("nvswitch", {{"links", links}});
  }
  /// Makes the process's next use of the GPU fault.
  void inject_fault(pid_t process, int gpu) const;

  /// Runs a job whose rank `r` has chosen GPU `r`.
  static void run_on_gpus(const Cluster& cluster, int ranks, const std::function<void(Job&)>& body);

  Scratch folder_;

 private:
  std::optional<std::string> library_path_;
};

/// Makes the GPU current on this thread for good, as cudaSetDevice does.
const cuda::Gpu& choose_gpu(cuda::Ordinal ordinal);
/// Waits for the default stream, and throws if its work has faulted.
void finish_stream();

/// Sends data, signals and atomics from every rank's GPU memory to every other's, from the host and, with
/// `on_stream`, from kernels. It expects all to arrive.
void expect_traffic_to_arrive(const Job& job, bool on_stream = kHasKernels);
/// Returns a letter for each rank: M if this rank maps its GPU memory, and else a dot.
std::string mapped_ranks(const Job& job);
/// Returns what `farheap explain` prints of the job "test".
std::string explain(const Cluster& cluster);

}  // namespace farheap::testing
