// Starts the daemon's program anew, which is the only way to get a fresh CUDA driver, or NICs of another
// kind. The process keeps its id, so this works the same under any service manager and under none.
#pragma once

#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "common/units.hpp"

namespace farheap::daemon {

class Relauncher {
 public:
  /// Remembers how the process was started. Make it before anything opens a descriptor or sets a variable.
  explicit Relauncher(char** arguments);

  /// Whether a relaunch may begin now. If faults keep coming, jobs get up to a minute between their pauses.
  bool is_due() const;
  /// Replaces this process, or throws.
  [[noreturn]] void relaunch() const;
  /// Whether a new process would see the GPU with this UUID. It can take seconds, unless it is cancelled.
  bool would_see_gpu(const std::string& uuid, const std::atomic<bool>& is_cancelled) const;

 private:
  std::string program_;
  std::vector<std::string> arguments_;
  std::vector<std::string> variables_;
  std::set<int> descriptors_;
  int relaunches_ = 0;
  Clock::time_point started_ = Clock::now();
};

}  // namespace farheap::daemon
