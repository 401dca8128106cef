#include "daemon/app/router.hpp"

#include "daemon/regions/region_service.hpp"

namespace farheap::daemon {

void Router::on_request(ClientId client, uid_t uid, const wire::Request& request,
                        ReceivedFd& received_fd) const {
  switch (request.kind_case()) {
    case wire::Request::kJoin:
      return to_.admission.join(client, uid, request.join());
    case wire::Request::kReattach:
      return to_.admission.reattach(client, uid, request.reattach());
    case wire::Request::kRestore:
    case wire::Request::kBindGpu:
    case wire::Request::kAllocate:
    case wire::Request::kReleased:
    case wire::Request::kMappingFailed:
    case wire::Request::kOffer:
    case wire::Request::kRegisterMemory:
    case wire::Request::kDeregister:
    case wire::Request::kLeave:
    case wire::Request::kAbandon:
      return to_.admission.forward(client, request, received_fd);
    case wire::Request::kStatus:
      return to_.admin.report_status(client, uid);
    case wire::Request::kTopology:
      return to_.admin.report_topology(client);
    case wire::Request::kExplain:
      return to_.admin.explain(client, uid, request.explain());
    case wire::Request::kProgressQuery:
      return to_.admin.report_progress(client, uid, request.progress_query());
    case wire::Request::kPingNodes:
      return to_.queries.ping_nodes(client);
    case wire::Request::kSurvivorQuery:
      return to_.survivors.query(client, uid, request.survivor_query());
    case wire::Request::kRegrouped:
      return to_.survivors.claim_succession(client, uid, request.regrouped());
    case wire::Request::kEndpoint:
      to_.idle_timer.restart();
      return to_.regions.serve(client, request.endpoint(), received_fd);
    case wire::Request::kClose:
      return to_.regions.close(client, request.close());
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
}

void Router::on_client_closed(ClientId client) const {
  to_.admission.withdraw_join(client);
  to_.regions.forget(client);
  to_.admission.unbind(client);
}

void Router::on_message(const std::string& sender, const wire::PeerMessage& message) const {
  if (to_.membership.handle(message) || to_.regions.handle(sender, message)) return;
  const JobId id{message.job()};
  switch (message.kind_case()) {
    case wire::PeerMessage::kFormed:
      return to_.table.start_coordinator(id, message.formed());
    case wire::PeerMessage::kStart:
      if (message.start().previous_ids().empty()) return to_.admission.on_job_formed(id, message.start());
      to_.table.resume(id, message.start());
      return;
    case wire::PeerMessage::kAllocRequest:
    case wire::PeerMessage::kPrepared:
    case wire::PeerMessage::kLeft:
    case wire::PeerMessage::kReportFailure:
    case wire::PeerMessage::kProbeCoordinator:
    case wire::PeerMessage::kHeapReport:
    case wire::PeerMessage::kHeapReportsDone:
      return to_.table.deliver_to_coordinator(sender, message);
    case wire::PeerMessage::kPause:
      return to_.table.deliver_pause(sender, message);
    case wire::PeerMessage::kReattachQuery:
      return to_.admission.answer_reattach_query(sender, message);
    case wire::PeerMessage::kResumeRequest:
      return to_.rendezvous.handle_request(id, message.resume_request());
    case wire::PeerMessage::kSurvivorQuery:
      return to_.survivors.answer_query(sender, message.survivor_query());
    case wire::PeerMessage::kReportQuery:
      return to_.admin.answer_report_query(sender, id, message.report_query());
    case wire::PeerMessage::kQueryReply:
      return to_.queries.handle_reply(sender, message.query_reply());
    default:
      return to_.table.deliver_to_job(sender, message);
  }
}

void Router::on_peer_event(const PeerEvent& event) const {
  to_.table.on_peer_event(event);
  to_.queries.on_peer_event(event);
  to_.regions.on_peer_event(event);
  to_.statistics.on_peer_event(event, Clock::now());
  to_.membership.on_peer_event(event);
}

void Router::on_worker_failure(JobId id, const std::string& reason, Cause cause,
                               const wire::Blame& blame) const {
  to_.table.with_job(id, [&](LocalJob& job) { job.fail(reason, cause, blame); });
  to_.regions.fail_session(id, reason);
}

void Router::on_link_broken(JobId id, const std::string& reason) const {
  to_.table.with_job(id, [&](LocalJob& job) { job.pause().pause_on_error(reason, Cause::link_or_gpu); });
  to_.regions.fail_session(id, reason);
}

}  // namespace farheap::daemon
