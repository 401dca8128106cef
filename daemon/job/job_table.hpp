// The jobs that have ranks on this node, and the coordinators that run here. It delivers their messages, and
// moves a job to the history when the job ends.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "daemon/job/job_coordinator.hpp"
#include "daemon/job/job_history.hpp"
#include "daemon/job/local_job.hpp"

namespace farheap::daemon {

class JobTable {
 public:
  /// Everything that is passed by reference outlives the table.
  JobTable(const NodeContext& node, ResumeRendezvous& rendezvous, JobHistory& history);
  JobTable(const JobTable&) = delete;
  JobTable& operator=(const JobTable&) = delete;

  /// What `LocalJob::create` and `LocalJob::recreate` need for a job of this table.
  const LocalJob::Context& job_context() const { return job_context_; }
  /// Enters the job under its current id.
  void add(const std::shared_ptr<LocalJob>& job) { jobs_[job->state().id()] = job; }
  /// The jobs by id. It can include jobs that have ended since the last call of `drop_ended`.
  const std::map<JobId, std::shared_ptr<LocalJob>>& jobs() const { return jobs_; }
  /// Returns the user's job with this token, or null if it is not here or is over.
  std::shared_ptr<LocalJob> find(uid_t uid, std::uint64_t token) const;
  /// Runs `action` on the job if it is here, and drops the job if it is over afterwards.
  void with_job(JobId id, const std::function<void(LocalJob&)>& action);
  /// Moves the jobs that are over to the history. A job can end in a callback, which cannot drop it.
  void drop_ended();
  /// Destroys all jobs, without telling anyone.
  void discard_jobs() { jobs_.clear(); }
  /// Whether there is neither a job nor a coordinator.
  bool empty() const { return jobs_.empty() && coordinators_.empty(); }

  /// Starts a coordinator for the roster, unless the roster is for a paused job that is not waiting for one.
  void start_coordinator(JobId id, const wire::Roster& roster);
  /// Moves a paused job to this roster. Returns false unless a job here was waiting for it.
  bool resume(JobId id, const wire::Roster& roster);
  /// These deliver a message. If its addressee is not here they drop the message, except that they answer a
  /// probe.
  void deliver_to_coordinator(const std::string& sender, const wire::PeerMessage& message);
  void deliver_to_job(const std::string& sender, const wire::PeerMessage& message);
  /// Delivers a `Pause` to both the coordinator and the job.
  void deliver_pause(const std::string& sender, const wire::PeerMessage& message);
  /// Passes the event to every coordinator and every job.
  void on_peer_event(const PeerEvent& event);

  void tick_coordinators();
  void tick_jobs();

 private:
  bool is_coordinator_quiesced(JobId id) const;
  /// Keeps the record and the counts of a job that is about to be dropped.
  void archive(const JobState& job);
  void answer_probe_of_unknown_job(const std::string& sender, const wire::PeerMessage& probe);

  const NodeContext& node_;
  JobHistory& history_;
  LocalJob::Context job_context_;
  std::map<JobId, JobCoordinator> coordinators_;
  std::map<JobId, std::shared_ptr<LocalJob>> jobs_;
};

}  // namespace farheap::daemon
