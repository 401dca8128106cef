// A child process that cannot outlive its owner.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/units.hpp"

namespace farheap::cli {

/// How a process ended.
struct Exit {
  int code;    ///< The exit status, or 128 plus the number of the signal, as in a shell.
  int signal;  ///< The signal that killed it, or 0.

  /// Returns words to follow the process's name, such as "exited with status 1".
  std::string describe() const;
};

/// How to start a program.
struct Launch {
  std::vector<std::string> command;
  std::map<std::string, std::string> variables = {};  ///< Added to ours. An empty value unsets.
  std::map<int, int> descriptors = {};                ///< Maps the child's numbers to ours.
  bool own_group = false;                             ///< Shields it from the terminal's signals.
};

/// A child process, which is killed if this object or this process ends first. The calling process must have
/// only one thread.
class Process {
 public:
  /// Starts the program, and throws if it cannot be started.
  explicit Process(const Launch& launch);
  /// Runs `body` in a forked copy of this process, which then exits with its result.
  explicit Process(const std::function<int()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills the process if it is still running, and waits for it.
  ~Process();

  pid_t id() const { return id_; }
  /// Sends a signal, unless the process is known to have ended.
  void signal(int number) const;
  /// Returns how the process ended, or nothing if it is still running after `timeout`.
  std::optional<Exit> wait(Duration timeout = {});
  /// Waits for the end without polling, so it takes no processor time from a benchmark.
  Exit wait_for_end();

 private:
  void start(const std::function<int()>& body);

  pid_t id_ = -1;
  std::optional<Exit> exit_;
};

/// Replaces this process with the program, or throws.
[[noreturn]] void exec_program(const Launch& launch);

/// Returns the path of a program that is installed in the same directory as this one.
std::string sibling_program(const std::string& name);

}  // namespace farheap::cli
