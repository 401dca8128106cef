// `farheap run`: starts the ranks of a job on this machine, and sees that nothing of them remains.
#pragma once

#include <string>
#include <vector>

namespace farheap::cli {

struct RunOptions {
  int ranks = 0;
  int nodes = 0;  ///< 0 uses the running daemon if there is one
  std::string transport;
  std::string name;
  bool explains = false;
  bool ranks_report = false;  ///< they say why they fail, so their exit codes need no mention
  std::vector<std::string> command;
};

/// Returns the exit code of the first rank that failed, or 0.
int run(const RunOptions& options);

}  // namespace farheap::cli
