// Stops one thread of a child process, as a call that never returns would, while its other threads run on.
#pragma once

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/text.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

/// Keeps the thread stopped for as long as it lives.
class StoppedThread {
 public:
  /// Stops the first thread of that name.
  StoppedThread(pid_t process, const std::string& name) {
    for (const auto& task : std::filesystem::directory_iterator(cat("/proc/", process, "/task"))) {
      const pid_t thread = std::stoi(task.path().filename());
      if (read_file(task.path() / "comm") != name + '\n' || ptrace(PTRACE_SEIZE, thread, 0, 0) != 0) continue;
      ptrace(PTRACE_INTERRUPT, thread, 0, 0);
      waitpid(thread, nullptr, __WALL);
      thread_ = thread;
      return;
    }
  }
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread() {
    if (thread_ != 0) ptrace(PTRACE_DETACH, thread_, 0, 0);
  }

  /// False if the system does not allow it.
  explicit operator bool() const { return thread_ != 0; }

 private:
  pid_t thread_ = 0;
};

}  // namespace farheap::testing
