// Starts the daemon's program anew, which is the only way to get a fresh CUDA driver. The process keeps its
// id, so this works the same under any service manager and under none.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace farheap::daemon {

class Relauncher {
 public:
  /// Remembers how the process was started. Make it before anything opens a descriptor or sets a variable.
  explicit Relauncher(char** arguments);

  /// Replaces this process, or throws.
  [[noreturn]] void relaunch() const;
  /// Whether a new process would see the GPU with this UUID. It can take seconds.
  bool would_see_gpu(const std::string& uuid) const;

 private:
  std::string program_;
  std::vector<std::string> arguments_;
  std::vector<std::string> variables_;
  std::set<int> descriptors_;
};

}  // namespace farheap::daemon
