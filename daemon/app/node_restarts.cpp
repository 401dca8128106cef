// The node's part in restarts: leaving its jobs to the next daemon, and taking over those of the one before.
#include <algorithm>

#include "daemon/app/node.hpp"
#include "daemon/cluster/registry/roster.hpp"

namespace farheap::daemon {

bool Node::suspend_jobs() {
  is_stopping_ = are_jobs_suspended_ = true;
  for (const auto& [id, job] : jobs_) job->suspend();
  return !jobs_.empty();
}

bool Node::have_ranks_heard() const {
  return std::ranges::all_of(
      jobs_, [](const auto& job) { return job.second->over() || job.second->have_ranks_heard(); });
}

bool Node::are_jobs_drained() const {
  return std::ranges::all_of(jobs_,
                             [](const auto& job) { return job.second->over() || job.second->is_drained(); });
}

bool Node::fail_jobs(bool spares_drained) {
  is_stopping_ = true;
  are_jobs_suspended_ = spares_drained;
  if (!spares_drained) clients_.stop_greeting();
  const std::size_t before = jobs_.size();
  for (const auto& [id, job] : jobs_) {
    if (spares_drained && job->is_drained()) continue;
    job->fail(cat("the daemon of node ", self_.name(), " was stopped",
                  spares_drained ? ", and what was under way did not complete" : ""));
  }
  drop_ended_jobs();
  return jobs_.size() < before;
}

/// A rank that is refused keeps its seat, and so still counts as a survivor.
void Node::take_back(ClientId client, uid_t uid, const wire::Reattach& reattach) {
  if (are_jobs_suspended_) {
    wire::Reply reply;
    reply.set_restarting(settings_.restart_grace.count());
    clients_.send(client, reply);
  }
  check_may_join(client, reattach.join());
  last_needed_ = Clock::now();
  const std::uint64_t token = reattach.joined().token();
  drop_ended_jobs();
  std::shared_ptr<LocalJob> job = find_job(uid, token);
  const JobRecord* ended = job ? nullptr : history_.find(uid, token);
  ClientBinding& binding = bindings_[client] = {{}, Rank{reattach.join().rank()}, uid, token};
  if (ended != nullptr)
    throw Failure(Code::job_failed,
                  ended->report.failure().empty() ? "the job has ended" : ended->report.failure());

  if (!job) job = std::make_shared<LocalJob>(context_, rendezvous_, is_home_still(), uid, reattach);
  job->take_back(client, reattach);
  binding.job = jobs_[job->id()] = job;
}

bool Node::resume_job(JobId id, const wire::Roster& roster) {
  const std::optional<std::uint32_t> node = find_node(roster, self_.incarnation());
  const auto former = node ? jobs_.find(JobId{roster.previous_ids(static_cast<int>(*node))}) : jobs_.end();
  if (former == jobs_.end() || !former->second->can_resume() || former->second->over()) return false;
  coordinators_.erase(former->first);
  auto entry = jobs_.extract(former);
  entry.key() = id;
  jobs_.insert(std::move(entry)).position->second->resume(id, roster);
  return true;
}

/// A rank that lives finds a new daemon at once, so it has had time enough after the heartbeat limit.
void Node::answer_reattach_query(const std::string& sender, const wire::PeerMessage& message) {
  const wire::ReattachQuery& query = message.reattach_query();
  drop_ended_jobs();
  const Duration limit = settings_.heartbeat_limit;
  const bool is_settled = serving_since_ && RunningClock::now() - *serving_since_ > limit && !is_stopping_;
  if (query.node().name() != self_.name() || !is_settled || find_job(query.uid(), query.token()) ||
      history_.find(query.uid(), query.token()) != nullptr)
    return;
  wire::PeerMessage answer = message_for(JobId{message.job()});
  const auto& ranks = query.node().ranks();
  answer.set_reattach_failure(LocalJob::describe_absence({ranks.begin(), ranks.end()}, self_.name(), limit));
  if (!ranks.empty()) answer.mutable_blame()->set_rank(ranks[0]);
  send(sender, std::move(answer));
}

/// The daemon that was asked has been still since before it gave way to this one.
void Node::route_pause(const std::string& sender, const wire::PeerMessage& message) {
  if (const std::uint64_t asked = message.pause().ack_from(); asked != 0 && asked != self_.incarnation()) {
    wire::PeerMessage answer = message_for(JobId{message.job()});
    answer.mutable_pause_ack();
    return send(sender, std::move(answer));
  }
  route_to_home(sender, message);
  route_to_job(sender, message);
}

}  // namespace farheap::daemon
