// What the node does for its clients: joining, and passing requests to their jobs.
#include "daemon/app/node.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "daemon/regions/endpoints.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

void Node::serve(ClientId client, uid_t uid, const wire::Request& request, ReceivedFd& received_fd) {
  switch (request.kind_case()) {
    case wire::Request::kJoin:
      return join(client, uid, request.join());
    case wire::Request::kStatus:
      return report_status(client, uid);
    case wire::Request::kTopology:
      return report_topology(client);
    case wire::Request::kExplain:
      return explain(client, uid, request.explain());
    case wire::Request::kProgressQuery:
      return report_standings(client, uid, request.progress_query());
    case wire::Request::kPingNodes:
      return inquire(client, {}, JobHistory::Question::reports);
    case wire::Request::kSurvivorQuery:
      return query_survivors(client, uid, request.survivor_query());
    case wire::Request::kRegrouped:
      return note_regrouping(client, uid, request.regrouped());
    case wire::Request::kReattach:
      return take_back(client, uid, request.reattach());
    case wire::Request::kEndpoint:
      last_needed_ = Clock::now();
      return endpoints_->serve(client, request.endpoint(), received_fd);
    case wire::Request::kClose:
      return endpoints_->close(client, request.close());
    case wire::Request::kRestore:
    case wire::Request::kBindGpu:
    case wire::Request::kAllocate:
    case wire::Request::kReleased:
    case wire::Request::kOffer:
    case wire::Request::kRegisterMemory:
    case wire::Request::kDeregister:
    case wire::Request::kLeave:
    case wire::Request::kAbandon:
      break;
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
  const auto binding = bindings_.find(client);
  const std::shared_ptr<LocalJob> bound_job =
      binding != bindings_.end() ? binding->second.job.lock() : nullptr;
  if (!bound_job || bound_job->over()) throw Failure(Code::job_failed, "this client is not in a running job");
  with_job(bound_job->id(), [&](LocalJob& job) { job.handle(binding->second.rank, request, received_fd); });
}

void Node::check_may_join(ClientId client, const wire::Join& join) {
  if (is_stopping_) throw Failure(Code::unavailable, "the daemon is stopping; join again once it is back");
  if (bindings_.contains(client))
    throw Failure(Code::invalid_argument, "a connection serves one job; open another");
  if (join.name().empty() || join.name().size() > kMaxNameBytes || join.secret().size() > kMaxNameBytes) {
    throw Failure(Code::invalid_argument, "a job's name must have 1 to ", kMaxNameBytes,
                  " bytes and its secret at most ", kMaxNameBytes, "; these have ", join.name().size(),
                  " and ", join.secret().size());
  }
}

void Node::join(ClientId client, uid_t uid, const wire::Join& join) {
  check_may_join(client, join);
  last_needed_ = Clock::now();
  wire::JoinRequest join_request;
  join_request.set_uid(uid);
  join_request.set_client(static_cast<std::uint64_t>(client));
  *join_request.mutable_join() = join;
  join_request.mutable_join()->clear_affinity_hints();
  const RankPlacement& placement =
      placements_.insert_or_assign(client, RankPlacement(network_, uid, join)).first->second;
  *join_request.mutable_worker_address() = network_.worker_address(placement.worker);
  membership_.join(std::move(join_request));
}

void Node::start_job(JobId id, const wire::Roster& roster) {
  const std::optional<std::uint32_t> own_node = find_node(roster, self_.incarnation());
  if (!own_node || jobs_.contains(id)) return;  // meant for the daemon that was here before
  std::map<Rank, RankPlacement> placements;
  for (int rank = 0; rank < roster.ranks_size(); ++rank) {
    if (roster.ranks(rank).node() != own_node) continue;
    auto placement =
        placements_.extract(ClientId{roster.ranks(rank).client()});  // there is none if the client has gone
    placements.emplace(static_cast<Rank>(rank),
                       placement ? std::move(placement.mapped()) : RankPlacement(network_, roster.uid(), {}));
  }
  jobs_[id] = std::make_shared<LocalJob>(context_, rendezvous_, is_home_still(), id, roster, placements);

  with_job(id, [&](LocalJob& job) {
    for (const auto& [rank, placement] : placements) {
      const ClientId client{roster.ranks(static_cast<int>(rank)).client()};
      if (membership_.finish_join(client)) {
        bindings_[client] = {job.weak_from_this(), rank, job.uid(), job.token()};
      } else {
        job.disconnect(rank);
      }
    }
    if (is_stopping_ && !are_jobs_suspended_)
      job.fail(cat("the daemon of node ", self_.name(), " was stopped"));
    if (!job.over()) job.start();
    if (!job.over() && are_jobs_suspended_) job.suspend();
  });
}

void Node::forget_client(ClientId client) {
  membership_.withdraw(client);
  placements_.erase(client);
  endpoints_->forget(client);
  const auto binding = bindings_.extract(client);
  if (const std::shared_ptr<LocalJob> bound_job = binding ? binding.mapped().job.lock() : nullptr)
    with_job(bound_job->id(), [&](LocalJob& job) { job.disconnect(binding.mapped().rank); });
}

}  // namespace farheap::daemon
