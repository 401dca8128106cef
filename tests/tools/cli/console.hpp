// A program on a pseudo-terminal of its own, with the test at the keyboard.
#pragma once

#include <termios.h>

#include "tests/harness/cluster.hpp"

namespace farheap::testing {

class Console {
 public:
  /// It has 24 lines of 120 columns. A `command` of "farheap" is the one that was built.
  explicit Console(std::vector<std::string> command, std::map<std::string, std::string> variables = {});

  void type(const std::string& keys) const;
  void resize(unsigned short lines, unsigned short columns) const;
  /// Waits for `text`, and returns what was written from the last that it waited for to the end of this one.
  std::string await(const std::string& text);
  /// Waits for the program to end.
  cli::Exit finish();

  const cli::Process& process() const { return *process_; }
  const std::string& output() const { return output_; }
  /// Whether the terminal reads lines and echoes them, as it did at first.
  bool is_cooked() const;

 private:
  void drain();

  Descriptor master_;
  Descriptor slave_;
  std::optional<cli::Process> process_;
  std::string output_;
  std::size_t seen_ = 0;
};

/// Returns once the daemon of `node` lists the whole cluster.
void await_all_members(const Cluster& cluster, int node);

}  // namespace farheap::testing
