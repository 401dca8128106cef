// What happens to the jobs when the daemon stops: they are suspended for the next daemon, or they fail.
#pragma once

#include "daemon/job/job_table.hpp"

namespace farheap::daemon {

class JobShutdown {
 public:
  /// Both outlive this object.
  JobShutdown(const NodeContext& node, JobTable& table) : node_(node), table_(table) {}

  /// Whether the daemon has begun to stop. From then on it admits no rank.
  bool is_stopping() const { return mode_ != Mode::serving; }
  /// Whether it is stopping, and expects another daemon to take over its jobs.
  bool is_restarting() const { return mode_ == Mode::restarting; }

  /// Pauses all jobs for the next daemon. Returns whether there are any.
  bool suspend_jobs();
  /// Whether every rank has read that the daemon is restarting, and has objected if it could not reattach.
  bool have_ranks_read_notice() const;
  /// Whether no suspended job needs this daemon any more.
  bool are_jobs_drained() const;
  /// Fails the jobs, except those that are drained if `is_restart`. Returns whether any job has ended.
  bool fail_jobs(bool is_restart);

  /// Starts a job that has just formed. If the daemon has begun to stop since the job's ranks asked to join,
  /// the job is suspended or failed like the others.
  void start_job(LocalJob& job) const;

 private:
  enum class Mode { serving, restarting, exiting };

  const NodeContext& node_;
  JobTable& table_;
  Mode mode_ = Mode::serving;
};

}  // namespace farheap::daemon
