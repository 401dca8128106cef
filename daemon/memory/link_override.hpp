// Lets tests make one GPU look like several with worse links between them. It can only take abilities away.
#pragma once

#include <string>
#include <vector>

#include "daemon/memory/gpu_paths.hpp"

namespace farheap::daemon {

/// A square matrix of letters, with a row for each origin and a column for each target, as in "-P.,P-.,..-".
/// Ranks count modulo its size. `P` takes the native atomics away, `.` takes peer access away, and `-` and
/// `N` change nothing.
class LinkOverride {
 public:
  static constexpr const char* kVariable = "FARHEAP_TEST_GPU_LINKS";

  /// Reads the matrix from the variable, if that is set. Throws if it is not such a matrix.
  LinkOverride();

  bool is_empty() const { return rows_.empty(); }
  /// Returns what is left of the path between two ranks.
  GpuPath limit(GpuPath path, std::uint32_t from, std::uint32_t to) const;

 private:
  std::vector<std::string> rows_;
};

}  // namespace farheap::daemon
