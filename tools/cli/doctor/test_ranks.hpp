// Starts the private daemons and the ranks of the doctor's checks. These functions fork, so the calling
// process must have only one thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "farheap/farheap.hpp"
#include "tools/launch/private_cluster.hpp"

namespace farheap::cli {

/// A file in memory that collects the output of child processes.
class CapturedOutput {
 public:
  CapturedOutput();

  int descriptor() const { return file_.get(); }
  /// Returns the last line, without the prefix that the daemon puts on its errors.
  std::string last_line() const;
  /// Throws a failure whose message is the last line, or `otherwise` if there was no output.
  [[noreturn]] void fail(const std::string& otherwise) const;

 private:
  Descriptor file_;
};

/// If a daemon does not start, this throws with that daemon's error message.
std::unique_ptr<PrivateCluster> start_daemons(int nodes, std::vector<std::string> flags);

/// Returns the PCI addresses of the GPUs that a rank would see, by ordinal.
std::vector<std::string> list_usable_gpus();

/// Where a rank runs.
struct RankPlace {
  std::string socket;
  std::optional<int> gpu = {};  ///< the ordinal of the GPU that is current in it
};

/// Runs `body` in a job with a rank at each place, and returns the line that it returns in rank 0. Throws the
/// error of a rank that fails.
std::string run_test_ranks(const std::string& job_name, const std::vector<RankPlace>& places,
                           const std::function<std::string(const Job&)>& body);

/// Returns a name that no other job has.
std::string make_job_name();

}  // namespace farheap::cli
