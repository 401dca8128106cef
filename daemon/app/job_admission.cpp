#include "daemon/app/job_admission.hpp"

#include <utility>

#include "daemon/cluster/registry/roster.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

JobAdmission::JobAdmission(const NodeContext& node, Membership& membership, JobTable& table,
                           const JobHistory& history, const JobShutdown& shutdown, IdleTimer& idle_timer)
    : node_(node),
      membership_(membership),
      table_(table),
      history_(history),
      shutdown_(shutdown),
      idle_timer_(idle_timer) {}

void JobAdmission::check_may_join(ClientId client, const wire::Join& request) const {
  if (shutdown_.is_stopping())
    throw Failure(Code::unavailable, "the daemon is stopping; join again once it is back");
  if (is_rank(client)) throw Failure(Code::invalid_argument, "a connection serves one job; open another");
  if (request.name().empty() || request.name().size() > kMaxNameBytes ||
      request.secret().size() > kMaxNameBytes) {
    throw Failure(Code::invalid_argument, "a job's name must have 1 to ", kMaxNameBytes,
                  " bytes and its secret at most ", kMaxNameBytes, "; these have ", request.name().size(),
                  " and ", request.secret().size());
  }
}

void JobAdmission::join(ClientId client, uid_t uid, const wire::Join& request) {
  check_may_join(client, request);
  idle_timer_.restart();
  const RankPlacement placement(node_.network, uid, request);
  placements_.insert_or_assign(client, placement);

  wire::JoinRequest join_request;
  join_request.set_uid(uid);
  join_request.set_client(static_cast<std::uint64_t>(client));
  *join_request.mutable_join() = request;
  join_request.mutable_join()->clear_affinity_hints();
  *join_request.mutable_worker_address() = node_.network.worker_address(placement.worker);
  membership_.join(std::move(join_request));
}

void JobAdmission::on_job_formed(JobId id, const wire::Roster& roster) {
  // A roster that does not list this daemon was meant for the previous daemon of this node.
  const std::optional<std::uint32_t> own_node = find_node(roster, node_.self.incarnation());
  if (!own_node || table_.jobs().contains(id)) return;

  std::map<Rank, RankPlacement> placements;
  for (int rank = 0; rank < roster.ranks_size(); ++rank) {
    if (roster.ranks(rank).node() != own_node) continue;
    // There is no placement if the client has gone.
    auto known = placements_.extract(ClientId{roster.ranks(rank).client()});
    placements.emplace(static_cast<Rank>(rank),
                       known ? std::move(known.mapped()) : RankPlacement(node_.network, roster.uid(), {}));
  }
  const std::shared_ptr<LocalJob> made = LocalJob::create(table_.job_context(), id, roster, placements);
  table_.add(made);

  table_.with_job(id, [&](LocalJob& job) {
    for (const auto& [rank, state] : job.state().ranks()) {
      const bool is_waiting = membership_.finish_join(state.client);
      if (is_waiting) {
        bindings_[state.client] = {made, rank, roster.uid(), roster.token()};
      } else {
        job.disconnect(rank);
      }
    }
    shutdown_.start_job(job);
  });
}

void JobAdmission::reattach(ClientId client, uid_t uid, const wire::Reattach& request) {
  if (shutdown_.is_restarting()) {
    wire::Reply reply;
    reply.set_restarting(node_.settings.restart_grace.count());
    node_.clients.send(client, reply);
  }
  check_may_join(client, request.join());
  idle_timer_.restart();
  const std::uint64_t token = request.joined().token();
  table_.drop_ended();
  std::shared_ptr<LocalJob> job = table_.find(uid, token);
  const JobRecord* ended = job ? nullptr : history_.find(uid, token);
  // A rank that is refused below keeps this binding, and so still counts as a survivor.
  ClientBinding& binding = bindings_[client];
  binding = {{}, Rank{request.join().rank()}, uid, token};
  if (ended != nullptr) {
    const std::string& failure = ended->report.failure();
    throw Failure(Code::job_failed, failure.empty() ? "the job has ended" : failure);
  }

  if (!job) job = LocalJob::recreate(table_.job_context(), uid, request);
  job->reattachment().add_rank(client, request);
  table_.add(job);
  binding.job = job;
}

void JobAdmission::tick() {
  if (!serving_since_) serving_since_ = RunningClock::now();
}

/// A rank that is alive finds a new daemon at once, so after the heartbeat limit it has had enough time.
void JobAdmission::answer_reattach_query(const std::string& sender, const wire::PeerMessage& message) {
  const wire::ReattachQuery& query = message.reattach_query();
  table_.drop_ended();
  const Duration limit = node_.settings.heartbeat_limit;
  const bool have_ranks_had_time =
      serving_since_ && RunningClock::now() - *serving_since_ > limit && !shutdown_.is_stopping();
  const bool knows_job = table_.find(query.uid(), query.token()) != nullptr ||
                         history_.find(query.uid(), query.token()) != nullptr;
  if (query.node().name() != node_.self.name() || !have_ranks_had_time || knows_job) return;

  wire::PeerMessage answer = message_for(JobId{message.job()});
  const auto& ranks = query.node().ranks();
  answer.set_reattach_failure(describe_absent_ranks({ranks.begin(), ranks.end()}, node_.self.name(), limit));
  if (!ranks.empty()) answer.mutable_blame()->set_rank(ranks[0]);
  node_.message_sender.send(sender, std::move(answer));
}

void JobAdmission::forward(ClientId client, const wire::Request& request, ReceivedFd& received_fd) {
  const auto binding = bindings_.find(client);
  const std::shared_ptr<LocalJob> bound = binding != bindings_.end() ? binding->second.job.lock() : nullptr;
  if (!bound || bound->state().is_over())
    throw Failure(Code::job_failed, "this client is not in a running job");
  table_.with_job(bound->state().id(),
                  [&](LocalJob& job) { job.handle(binding->second.rank, request, received_fd); });
}

void JobAdmission::withdraw_join(ClientId client) {
  membership_.withdraw(client);
  placements_.erase(client);
}

void JobAdmission::unbind(ClientId client) {
  const auto binding = bindings_.extract(client);
  if (!binding) return;
  const std::shared_ptr<LocalJob> bound = binding.mapped().job.lock();
  if (!bound) return;
  table_.with_job(bound->state().id(), [&](LocalJob& job) { job.disconnect(binding.mapped().rank); });
}

std::vector<Rank> JobAdmission::connected_ranks(uid_t uid, std::uint64_t token) const {
  std::vector<Rank> ranks;
  for (const auto& [client, binding] : bindings_) {
    if (binding.uid == uid && binding.token == token) ranks.push_back(binding.rank);
  }
  return ranks;
}

}  // namespace farheap::daemon
