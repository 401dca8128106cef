// Starts the ranks of `farheap run`, and decides what follows when one fails: the others are stopped, or they
// run on and perhaps get a replacement.
#pragma once

#include <csignal>
#include <list>

#include "common/join_log.hpp"
#include "tools/cli/commands/rank_environment.hpp"
#include "tools/launch/process.hpp"

namespace farheap::cli {

/// Writes a line of `farheap run` to standard error.
void print_run_error(const std::string& line);

class RankSupervisor {
 public:
  /// Starts the ranks. The arguments must outlive it.
  RankSupervisor(const RunOptions& options, const RankEnvironment& environment);

  /// Returns the run's exit code once all processes have ended. The caller has blocked `signals`.
  int run(const sigset_t& signals);

 private:
  struct Rank {
    Rank(int its_rank, int its_number, bool replaces, const Launch& launch)
        : rank(its_rank), number(its_number), is_replacement(replaces), process(launch) {}

    int rank;    ///< as in its variables; a failure of the job may have changed it since
    int number;  ///< counts the processes in the order of their start
    bool is_replacement;
    Process process;
  };

  bool keeps_going() const { return options_.keeps_going || options_.respawns > 0; }
  bool is_stopping() const { return escalation_ != Clock::time_point::max(); }
  void start(int rank, bool is_replacement);
  std::string describe(const Rank& rank) const;
  /// Forgets the processes that have ended, and returns the ranks of those that have failed.
  std::vector<int> reap();
  void continue_without(const std::vector<int>& failed);
  void escalate();
  bool has_last_job_succeeded() const;

  const RunOptions& options_;
  const RankEnvironment& environment_;
  Descriptor no_input_;
  Descriptor log_file_;
  JoinLog log_;
  std::list<Rank> ranks_;
  int started_ = 0;
  std::set<int> successes_;  // the numbers of those processes
  int first_failure_ = 0;
  bool are_only_replacements_left_ = false;
  int next_signal_ = SIGTERM;
  Clock::time_point escalation_ = Clock::time_point::max();
};

}  // namespace farheap::cli
