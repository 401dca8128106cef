#include "daemon/job/job_table.hpp"

#include <optional>
#include <utility>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/job_reports.hpp"

namespace farheap::daemon {

JobTable::JobTable(const NodeContext& node, ResumeRendezvous& rendezvous, JobHistory& history)
    : node_(node), history_(history), job_context_{node, rendezvous, [this](JobId id) {
                                                     return is_coordinator_quiesced(id);
                                                   }} {}

bool JobTable::is_coordinator_quiesced(JobId id) const {
  const auto coordinator = coordinators_.find(id);
  return coordinator == coordinators_.end() || coordinator->second.is_quiesced();
}

std::shared_ptr<LocalJob> JobTable::find(uid_t uid, std::uint64_t token) const {
  for (const auto& [id, job] : jobs_) {
    const JobState& state = job->state();
    if (state.uid() == uid && state.token() == token && !state.is_over()) return job;
  }
  return nullptr;
}

void JobTable::with_job(JobId id, const std::function<void(LocalJob&)>& action) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  LocalJob& job = *found->second;
  action(job);
  if (!job.state().is_over()) return;
  archive(job.state());
  jobs_.erase(found);
}

void JobTable::drop_ended() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const JobState& job = next->second->state();
    if (job.is_over()) {
      archive(job);
      next = jobs_.erase(next);
    } else {
      ++next;
    }
  }
}

/// A paused coordinator never runs again and may never learn that the job is over, so it goes with the job.
void JobTable::archive(const JobState& job) {
  history_.remember(job_record(job));
  node_.statistics.count_end(job_snapshot(job, /*is_paused=*/false).work, job.cause());
  const auto coordinator = coordinators_.find(job.id());
  if (coordinator != coordinators_.end() && coordinator->second.is_paused()) coordinators_.erase(coordinator);
}

/// The rendezvous can make two rosters for one pause, and only the first finds the job still waiting.
void JobTable::start_coordinator(JobId id, const wire::Roster& roster) {
  const bool is_new_job = roster.previous_ids().empty();
  if (!is_new_job && !resume(id, roster)) return;
  coordinators_.try_emplace(id, node_.message_sender, id, roster, node_.settings.max_heap);
}

bool JobTable::resume(JobId id, const wire::Roster& roster) {
  const std::optional<std::uint32_t> own_node = find_node(roster, node_.self.incarnation());
  if (!own_node) return false;
  const JobId previous_id{roster.previous_ids(static_cast<int>(*own_node))};
  const auto found = jobs_.find(previous_id);
  if (found == jobs_.end()) return false;
  const std::shared_ptr<LocalJob> job = found->second;
  if (!job->pause().can_resume() || job->state().is_over()) return false;

  coordinators_.erase(previous_id);
  jobs_.erase(found);
  jobs_.emplace(id, job);
  job->pause().resume(id, roster);
  return true;
}

void JobTable::deliver_to_coordinator(const std::string& sender, const wire::PeerMessage& message) {
  const JobId id{message.job()};
  const auto found = coordinators_.find(id);
  if (found == coordinators_.end()) {
    if (message.has_probe_coordinator()) answer_probe_of_unknown_job(sender, message);
    return;
  }
  JobCoordinator& coordinator = found->second;
  coordinator.handle(message);
  if (coordinator.is_over()) {
    coordinators_.erase(found);
  } else if (coordinator.is_paused()) {
    with_job(id, [](LocalJob& job) { job.pause().advance(); });
  }
}

void JobTable::deliver_to_job(const std::string& sender, const wire::PeerMessage& message) {
  const JobId id{message.job()};
  if (message.has_probe_node() && !jobs_.contains(id)) answer_probe_of_unknown_job(sender, message);
  with_job(id, [&](LocalJob& job) { job.handle(sender, message); });
}

void JobTable::deliver_pause(const std::string& sender, const wire::PeerMessage& message) {
  const std::uint64_t addressee = message.pause().ack_from();
  if (addressee != 0 && addressee != node_.self.incarnation()) {
    // The message is for a previous daemon of this node, which was quiesced before this one replaced it.
    wire::PeerMessage ack = message_for(JobId{message.job()});
    ack.mutable_pause_ack();
    return node_.message_sender.send(sender, std::move(ack));
  }
  deliver_to_coordinator(sender, message);
  deliver_to_job(sender, message);
}

/// A connection can fail in one direction only, and a daemon can restart between two probes. The sender then
/// learns of it only from the answer to a probe for a job that is not here.
void JobTable::answer_probe_of_unknown_job(const std::string& sender, const wire::PeerMessage& probe) {
  const JobRecord* ended = history_.find(JobId{probe.job()});
  const bool has_failed = ended != nullptr && !ended->report.failure().empty();
  const std::string reason =
      has_failed ? ended->report.failure()
                 : cat("node ", node_.self.name(), " has restarted or lost touch with the job");
  wire::PeerMessage answer = message_for(JobId{probe.job()});
  if (!has_failed && node_.settings.restart_grace > Duration()) {
    answer.mutable_pause()->set_reason(reason);
    answer.mutable_pause()->set_timeout_ns(node_.settings.heartbeat_limit.count());
  } else if (probe.has_probe_coordinator()) {
    answer.set_failed(reason);
  } else {
    answer.set_report_failure(reason);
  }
  node_.message_sender.send(sender, std::move(answer));
}

void JobTable::on_peer_event(const PeerEvent& event) {
  for (auto& [id, coordinator] : coordinators_) coordinator.on_peer_event(event);
  for (const auto& [id, job] : jobs_) job->pause().on_peer_event(event);
  drop_ended();
}

void JobTable::tick_coordinators() {
  for (auto& [id, coordinator] : coordinators_) coordinator.tick();
}

void JobTable::tick_jobs() {
  drop_ended();
  for (const auto& [id, job] : jobs_) job->tick();
  drop_ended();
}

}  // namespace farheap::daemon
