// `farheap run`: starts the ranks of a job on this machine, and makes sure that no process of theirs is left.
#pragma once

#include <string>
#include <vector>

namespace farheap::cli {

/// The arguments of `farheap run`.
struct RunOptions {
  int ranks = 0;
  int nodes = 0;  ///< The number of private daemons. With 0, a running daemon is used if there is one.
  std::string transport;
  std::string name;
  bool explains = false;
  bool keeps_going = false;  ///< The other ranks run on when one fails.
  int respawns = 0;          ///< How many failed ranks are replaced. Any implies `keeps_going`.
  bool preloads_nccl = false;
  bool ranks_report = false;  ///< The ranks print their own errors, so their exit codes are not reported.
  std::vector<std::string> command;
};

/// Runs the job to its end. Returns the exit code of the first rank that failed, or 0 if the job has
/// succeeded.
int run(const RunOptions& options);

}  // namespace farheap::cli
