// The file that `farheap doctor --thorough` writes for a bug report. It has no variables, keys or jobs.
#pragma once

#include <string>

#include "tools/cli/doctor/gpu_checks.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {

class ReportFile {
 public:
  /// Throws at once if the file cannot be written, and leaves any old contents until `write`. With an empty
  /// `path`, it has the time in its name, and is in the working directory.
  explicit ReportFile(std::string path);

  const std::string& path() const { return path_; }
  /// Writes the `results` of the checks, and a description of the machine.
  void write(const Json& results, const SystemInfo& info, const GpuInventory& inventory) const;

 private:
  std::string path_;
};

}  // namespace farheap::cli
