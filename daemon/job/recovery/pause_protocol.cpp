#include "daemon/job/recovery/pause_protocol.hpp"

#include <algorithm>
#include <utility>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/recovery/heap_report.hpp"

namespace farheap::daemon {

PauseProtocol::PauseProtocol(JobState& job, const AllocationParticipant& allocations,
                             ResumeRendezvous& rendezvous, IsCoordinatorQuiesced is_coordinator_quiesced,
                             FailJob fail)
    : job_(job),
      allocations_(allocations),
      rendezvous_(rendezvous),
      is_coordinator_quiesced_(std::move(is_coordinator_quiesced)),
      fail_(std::move(fail)) {}

void PauseProtocol::pause_on_error(const std::string& reason, Cause cause) {
  if (state_.needs_roster()) return;
  const Settings& settings = job_.node().settings;
  if (settings.restart_grace == Duration()) return fail_(reason, cause, {});
  wire::PeerMessage message = message_for(job_.id());
  message.mutable_pause()->set_reason(reason);
  message.mutable_pause()->set_timeout_ns(settings.heartbeat_limit.count());
  job_.send_to_coordinator(message);
  pause(message.pause());
}

void PauseProtocol::handle(const std::string& sender, const wire::PeerMessage& message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kPause:
      if (message.pause().ack_from() != 0) waiters_.insert(sender);
      pause(message.pause());
      break;
    case wire::PeerMessage::kPauseAck:
      acked_.insert(sender);
      break;
    case wire::PeerMessage::kMissing:
      if (deadline_) deadline_->missing_ranks = message.missing();
      break;
    case wire::PeerMessage::kExtendDeadline:
      extend_deadline();
      break;
    case wire::PeerMessage::kReattachFailure:
      if (state_.needs_roster()) fail_(message.reattach_failure(), Cause::restart, message.blame());
      break;
    default:
      break;
  }
}

/// A node that has been silent for the whole heartbeat limit has had its chance to restart, so the job fails.
/// But just after the job has resumed, the unanswered call may have been meant for that node's previous
/// daemon.
void PauseProtocol::on_peer_event(const PeerEvent& event) {
  for (const wire::Node& node : job_.roster().nodes()) {
    if (!event.implies_loss_of(node)) continue;
    acked_.insert(node.address());
    const bool has_just_resumed =
        last_resumed_ && Clock::now() - *last_resumed_ <= job_.node().settings.heartbeat_limit;
    if (event.is_silence && state_.is_running() && !has_just_resumed) {
      fail_(event.describe(node), Cause::node_lost, {});
    } else {
      pause_on_error(event.describe(node), Cause::node_lost);
    }
  }
}

/// Only a daemon that stops or starts can extend the deadline. Otherwise an error that recurs after each new
/// roster would never end the job.
void PauseProtocol::pause(const wire::Pause& request) {
  const Duration timeout(request.timeout_ns());
  const RunningClock::TimePoint time = RunningClock::now() + timeout;
  const bool is_from_stopping_daemon = request.ack_from() != 0;
  if (!deadline_ || (is_from_stopping_daemon && time > deadline_->time))
    deadline_ = Deadline{request.reason(), timeout, time};
  add_lost_ranks(request.lost());
  const bool is_new = state_.pause();
  if (!is_new) return advance();

  log::info("job ", quote(job_.name()), " pauses: ", request.reason());
  const auto hold = [](ProxyJob& job, const Task& done) {
    job.set_held(true);
    job.when([&job] { return job.is_quiet(); }, done);
  };
  const Task on_quiet = job_.with_this_roster([this] {
    state_.become_quiet();
    advance();
  });
  job_.on_every_worker(hold, on_quiet);
}

void PauseProtocol::extend_deadline() {
  if (!deadline_) return;
  deadline_->time = std::max(deadline_->time, RunningClock::now() + job_.node().settings.heartbeat_limit);
}

void PauseProtocol::add_lost_ranks(const google::protobuf::RepeatedField<std::uint32_t>& ranks) {
  wire::Reply notice;
  for (const std::uint32_t rank : ranks) {
    const bool is_new = lost_.insert(rank).second;
    if (is_new) notice.mutable_absent()->add_ranks(rank);
  }
  if (notice.has_absent()) job_.send_to_ranks(notice);
}

void PauseProtocol::advance() {
  if (!is_quiesced()) return;
  wire::PeerMessage ack = message_for(job_.id());
  ack.mutable_pause_ack();
  for (const std::string& waiter : waiters_) job_.node().message_sender.send(waiter, ack);
  waiters_.clear();
  if (state_.request_roster()) request_roster();
}

wire::ResumeRequest PauseProtocol::empty_resume_request() const {
  wire::ResumeRequest request;
  wire::Roster& identity = *request.mutable_job();
  identity.set_uid(job_.uid());
  identity.set_name(job_.name());
  identity.set_max_heap(job_.roster().max_heap());
  identity.set_tag(job_.roster().tag());
  identity.set_token(job_.token());
  request.set_size(job_.size());
  return request;
}

void PauseProtocol::request_roster() {
  wire::ResumeRequest request = empty_resume_request();
  request.mutable_lost()->Add(lost_.begin(), lost_.end());
  for (const auto& [rank, rank_state] : job_.ranks()) {
    wire::JoinRequest& entry = *request.add_ranks();
    entry.mutable_join()->set_rank(index(rank));
    entry.mutable_join()->set_size(request.size());
    *entry.mutable_node() = job_.node().self;
    entry.set_client(static_cast<std::uint64_t>(rank_state.client));
    *entry.mutable_worker_address() = job_.node().network.worker_address(rank_state.placement.worker);
  }
  rendezvous_.send_request(job_.id(), std::move(request), job_.spans_nodes());
}

void PauseProtocol::tick() {
  if (state_.is_suspended()) {
    if (job_.has_roster()) ask_nodes_to_pause();
    return;
  }
  if (RunningClock::now() > deadline_->time) return fail_at_deadline();
  query_next_node();
  state_.expire_request();
  advance();
}

void PauseProtocol::fail_at_deadline() {
  const Deadline& deadline = *deadline_;
  if (job_.has_roster() && !is_quiesced())
    return fail_(cat(deadline.reason, ", and what was under way did not complete"), Cause::node_lost, {});
  const std::string missing = deadline.missing_ranks.empty() ? "the job's nodes" : deadline.missing_ranks;
  fail_(cat(deadline.reason, ", and ", missing, " did not come back within ",
            format_duration(deadline.timeout)),
        Cause::node_lost, {});
}

/// Returns the node after this one in the roster, wrapping around, that has ranks which are not lost.
wire::NodeRanks PauseProtocol::next_node() const {
  if (!job_.has_roster()) return remembered_next_node_;
  const wire::Roster& roster = job_.roster();
  const std::uint32_t nodes = roster.nodes_size();
  const std::uint32_t own = *find_node(roster, job_.node().self.incarnation());
  std::uint32_t nearest = nodes;
  wire::NodeRanks next;
  for (int rank = 0; rank < roster.ranks_size(); ++rank) {
    const wire::Roster::RankEntry& entry = roster.ranks(rank);
    const std::uint32_t distance = (entry.node() + nodes - own) % nodes;
    if (entry.is_lost() || lost_.contains(rank) || distance == 0 || distance > nearest) continue;
    if (distance < nearest) next.clear_ranks();
    nearest = distance;
    next.set_name(roster.nodes(static_cast<int>(entry.node())).name());
    next.add_ranks(rank);
  }
  return next;
}

/// A new daemon knows nothing of a job whose ranks on its node have all died, so the other nodes would wait
/// for it until the grace is over. To end that wait early, each node asks the next one about its ranks.
void PauseProtocol::query_next_node() {
  wire::PeerMessage message = message_for(job_.id());
  wire::ReattachQuery& query = *message.mutable_reattach_query();
  query.set_uid(job_.uid());
  query.set_token(job_.token());
  *query.mutable_node() = next_node();
  if (std::ranges::all_of(query.node().ranks(), [this](std::uint32_t rank) { return is_lost(rank); })) return;
  for (const wire::Node& node : job_.node().membership.members().nodes()) {
    const bool is_new = !find_node(job_.roster(), node.incarnation());
    if (node.name() == query.node().name() && is_new)
      job_.node().message_sender.send(node.address(), message);
  }
}

void PauseProtocol::resume(JobId id, wire::Roster roster) {
  job_.remove_from_workers();
  job_.replace_roster(id, std::move(roster));
  state_.accept_roster();
  last_resumed_ = Clock::now();
  waiters_.clear();
  acked_.clear();
  lost_.clear();
  wire::Ranks lost;
  for (int rank = 0; rank < job_.size(); ++rank) {
    if (job_.roster().ranks(rank).is_lost()) lost.add_ranks(rank);
  }
  add_lost_ranks(lost.ranks());

  job_.add_to_workers(/*is_held=*/true);
  for (const auto& [rank, rank_state] : job_.ranks()) install_on_worker(rank, rank_state);
  if (state_.is_suspended()) return ask_nodes_to_pause();
  // A worker drops the frames of a job that it does not have. So the report, without which no node runs
  // again, waits until every worker here has the job.
  const Task report = job_.with_this_roster([this] { report_heaps(job_, state_); });
  job_.on_every_worker([](ProxyJob&, const Task& done) { done(); }, report);
}

void PauseProtocol::install_on_worker(Rank rank, const RankState& rank_state) {
  job_.worker_of(rank).install_rank(job_.id(), rank,
                                    {.gpu_queue = rank_state.gpu,
                                     .host_heap = rank_state.heaps[wire::HOST_HEAP],
                                     .gpu_heap = rank_state.heaps[wire::GPU_HEAP],
                                     .regions = {rank_state.regions.begin(), rank_state.regions.end()},
                                     .host_ring = rank_state.host_ring,
                                     .gpu_ring = rank_state.gpu_ring,
                                     .has_left = !rank_state.is_present});
}

bool PauseProtocol::unpause() {
  const bool was_resuming = state_.unpause();
  if (!was_resuming) return false;
  log::info("job ", quote(job_.name()), " goes on");
  deadline_.reset();
  job_.post_to_workers([](ProxyJob& job) { job.set_held(false); });
  return true;
}

void PauseProtocol::suspend() {
  state_.suspend();
  wire::Reply reply;
  reply.set_restarting(job_.node().settings.restart_grace.count());
  job_.send_to_ranks(reply);
  // A rank that could not reattach objects before it reads its next reply. So once a rank has read this
  // heartbeat, any objection has been sent.
  reply.mutable_heartbeat();
  job_.send_to_ranks(reply);
  if (job_.has_roster()) ask_nodes_to_pause();
}

void PauseProtocol::ask_nodes_to_pause() {
  wire::PeerMessage message = message_for(job_.id());
  wire::Pause& request = *message.mutable_pause();
  request.set_reason(cat("the daemon of node ", job_.node().self.name(), " was stopped"));
  request.set_timeout_ns(job_.node().settings.restart_grace.count());
  for (const auto& [rank, rank_state] : job_.ranks()) {
    if (!rank_state.is_present) request.add_lost(index(rank));
  }
  for (const wire::Node& node : job_.roster().nodes()) {
    request.set_ack_from(node.incarnation());
    if (!acked_.contains(node.address())) job_.node().message_sender.send(node.address(), message);
  }
  pause(request);
}

bool PauseProtocol::have_ranks_read_notice() const {
  return std::ranges::all_of(job_.ranks(), [&](const auto& entry) {
    return !entry.second.is_present || job_.node().clients.is_caught_up(entry.second.client);
  });
}

bool PauseProtocol::is_drained() const {
  const auto is_flushed = [&](const auto& entry) {
    return job_.node().clients.is_flushed(entry.second.client);
  };
  if (!state_.is_suspended() || !std::ranges::all_of(job_.ranks(), is_flushed)) return false;
  if (!job_.has_roster()) return true;
  const auto has_acked = [&](const wire::Node& node) { return acked_.contains(node.address()); };
  return is_quiesced() && std::ranges::all_of(job_.roster().nodes(), has_acked);
}

void PauseProtocol::start_restoring(const wire::Reattach& reattach) {
  state_.start_restoring();
  remembered_next_node_ = reattach.next_node();
  const Settings& settings = job_.node().settings;
  const Duration timeout =
      std::max(settings.heartbeat_limit, reattach.was_warned() ? settings.restart_grace : Duration());
  deadline_ = Deadline{cat("the daemon of node ", job_.node().self.name(), " has restarted"), timeout,
                       job_.running_since() + timeout};
}

/// Opening GPUs and mapping memory can take longer than the heartbeat limit, which is meant for a daemon that
/// is not there at all.
void PauseProtocol::request_more_time() {
  if (RunningClock::now() - job_.running_since() > job_.node().settings.restart_grace) return;
  extend_deadline();
  if (!job_.spans_nodes()) return;
  wire::ResumeRequest request = empty_resume_request();
  request.set_is_restoring(true);
  rendezvous_.send_request(job_.id(), std::move(request), true);
}

void PauseProtocol::finish_restoring() {
  state_.become_quiet();
  advance();
}

void PauseProtocol::announce_failure() {
  if (!deadline_ || !job_.spans_nodes() || !job_.has_present_rank()) return;
  wire::ResumeRequest notice = empty_resume_request();
  notice.set_failure(job_.failure());
  const Duration rest = deadline_->time - RunningClock::now();
  rendezvous_.announce_failure(std::move(notice),
                               Clock::now() + std::max(rest, job_.node().settings.heartbeat_limit));
}

}  // namespace farheap::daemon
