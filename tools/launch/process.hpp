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

struct Exit {
  int code;    ///< as a shell gives it: 128 plus the number of a signal
  int signal;  ///< 0 if it exited by itself

  std::string describe() const;
};

struct Launch {
  std::vector<std::string> command;
  std::map<std::string, std::string> variables = {};  ///< set on top of ours; an empty value unsets
  std::map<int, int> descriptors = {};                ///< the child's number to ours
  bool own_group = false;                             ///< keeps the terminal's signals from it
};

/// The calling process must have one thread.
class Process {
 public:
  /// Throws if the program cannot be started.
  explicit Process(const Launch& launch);
  /// Runs `body` in a forked copy of this process, which then exits with its result.
  explicit Process(const std::function<int()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Kills it if it still runs.
  ~Process();

  pid_t id() const { return id_; }
  void signal(int number) const;
  /// How it ended, or nothing if it still runs after `timeout`.
  std::optional<Exit> wait(Duration timeout = {});
  /// Sleeps until it has ended, and so takes no time from what it measures.
  Exit wait_for_end();

 private:
  void start(const std::function<int()>& body);

  pid_t id_ = -1;
  std::optional<Exit> exit_;
};

/// Replaces this process with the program, or throws.
[[noreturn]] void exec_program(const Launch& launch);

/// The path of a program that is installed beside this one.
std::string sibling_program(const std::string& name);

}  // namespace farheap::cli
