// What the node does for its clients: joining, and passing requests to their jobs.
#include "daemon/app/node.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "daemon/regions/endpoints.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

void Node::serve(ClientId client, uid_t uid, const wire::Request& request, Enclosure& enclosure) {
  switch (request.kind_case()) {
    case wire::Request::kJoin:
      return enrol(client, uid, request.join());
    case wire::Request::kStatus:
      return report_status(client, uid);
    case wire::Request::kTopology:
      return report_topology(client);
    case wire::Request::kExplain:
      return explain(client, uid, request.explain());
    case wire::Request::kStandings:
      return report_standings(client, uid, request.standings());
    case wire::Request::kRollCall:
      return inquire(client, {}, Chronicle::Question::reports);
    case wire::Request::kCensus:
      return take_census(client, uid, request.census());
    case wire::Request::kRegrouped:
      return note_regrouping(client, uid, request.regrouped());
    case wire::Request::kComeback:
      return take_back(client, uid, request.comeback());
    case wire::Request::kEndpoint:
      last_needed_ = Clock::now();
      return endpoints_->serve(client, request.endpoint(), enclosure);
    case wire::Request::kLetGo:
      return endpoints_->let_go(client, request.let_go());
    case wire::Request::kHandBack:
    case wire::Request::kBindGpu:
    case wire::Request::kAllocate:
    case wire::Request::kReleased:
    case wire::Request::kOffer:
    case wire::Request::kEnlist:
    case wire::Request::kDeregister:
    case wire::Request::kLeave:
    case wire::Request::kAbandon:
      break;
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
  const auto seat = seats_.find(client);
  const std::shared_ptr<LocalJob> seated = seat != seats_.end() ? seat->second.job.lock() : nullptr;
  if (!seated || seated->over()) throw Failure(Code::job_failed, "this client is not in a running job");
  with_job(seated->id(), [&](LocalJob& job) { job.handle(seat->second.rank, request, enclosure); });
}

void Node::check_may_join(ClientId client, const wire::Join& join) {
  if (is_stopping_) throw Failure(Code::unavailable, "the daemon is stopping; join again once it is back");
  if (seats_.contains(client))
    throw Failure(Code::invalid_argument, "a connection serves one job; open another");
  if (join.name().empty() || join.name().size() > kMaxNameBytes || join.secret().size() > kMaxNameBytes) {
    throw Failure(Code::invalid_argument, "a job's name must have 1 to ", kMaxNameBytes,
                  " bytes and its secret at most ", kMaxNameBytes, "; these have ", join.name().size(),
                  " and ", join.secret().size());
  }
}

void Node::enrol(ClientId client, uid_t uid, const wire::Join& join) {
  check_may_join(client, join);
  last_needed_ = Clock::now();
  wire::Enrolment enrolment;
  enrolment.set_uid(uid);
  enrolment.set_client(static_cast<std::uint64_t>(client));
  *enrolment.mutable_join() = join;
  enrolment.mutable_join()->clear_whereabouts();
  const Berth& berth = berths_.insert_or_assign(client, Berth(network_, uid, join)).first->second;
  *enrolment.mutable_station() = network_.station(berth.worker);
  membership_.enrol(std::move(enrolment));
}

void Node::start_job(JobId id, const wire::Roster& roster) {
  const std::optional<std::uint32_t> own_node = find_node(roster, self_.incarnation());
  if (!own_node || jobs_.contains(id)) return;  // meant for the daemon that was here before
  std::map<Rank, Berth> berths;
  for (int rank = 0; rank < roster.seats_size(); ++rank) {
    if (roster.seats(rank).node() != own_node) continue;
    auto berth =
        berths_.extract(ClientId{roster.seats(rank).client()});  // there is none if the client has gone
    berths.emplace(static_cast<Rank>(rank),
                   berth ? std::move(berth.mapped()) : Berth(network_, roster.uid(), {}));
  }
  jobs_[id] = std::make_shared<LocalJob>(services(), id, roster, berths);

  with_job(id, [&](LocalJob& job) {
    for (const auto& [rank, berth] : berths) {
      const ClientId client{roster.seats(static_cast<int>(rank)).client()};
      if (membership_.seat(client)) {
        seats_[client] = {job.weak_from_this(), rank, job.uid(), job.pass()};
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
  berths_.erase(client);
  endpoints_->forget(client);
  const auto seat = seats_.extract(client);
  if (const std::shared_ptr<LocalJob> seated = seat ? seat.mapped().job.lock() : nullptr)
    with_job(seated->id(), [&](LocalJob& job) { job.disconnect(seat.mapped().rank); });
}

}  // namespace farheap::daemon
