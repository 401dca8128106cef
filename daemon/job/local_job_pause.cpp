// How a job outlasts a daemon. It pauses on every node, and then goes on with a new roster, id and home.
//
// 1. A node that pauses takes no more commands from its rings, and defers its ranks' requests. It is still
//    once all that it had started is complete. A daemon that stops serves its peers until every node is
//    still. So no operation spans the restart, and each is applied exactly once.
// 2. The new daemon gets the ranks' memory back from them (local_job_comeback.cpp).
// 3. Every node that is still attends the job's reunion, which makes the new roster.
// 4. Each node gives its workers the job anew, and tells the new home what its ranks know of the heaps.
//    When the home has heard them all, it lets them go on.
//
// After a crash it is the same, except that a node which has lost a command never becomes still.
#include <algorithm>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/local_job.hpp"
#include "proto/blame.hpp"

namespace farheap::daemon {

void LocalJob::suspect(const std::string& reason, Cause cause) {
  if (phase_ == Phase::paused) return;
  if (node_.settings.restart_grace == Duration()) return fail(reason, cause);
  wire::PeerMessage message = message_for(id_);
  message.mutable_pause()->set_reason(reason);
  message.mutable_pause()->set_timeout_ns(node_.settings.heartbeat_limit.count());
  send_to_coordinator(message);
  pause(message.pause());
}

void LocalJob::suspend() {
  is_suspended_ = true;
  wire::Reply reply;
  reply.set_restarting(node_.settings.restart_grace.count());
  send_to_ranks(reply);
  // A rank that could not come back says so before it reads on, so once it has read this it has had its say.
  reply.mutable_heartbeat();
  send_to_ranks(reply);
  if (has_roster()) ask_nodes_to_pause();
}

bool LocalJob::have_ranks_heard() const {
  return std::ranges::all_of(ranks_, [&](const auto& state) {
    return !state.second.present || node_.clients.is_caught_up(state.second.client);
  });
}

void LocalJob::ask_nodes_to_pause() {
  wire::PeerMessage message = message_for(id_);
  wire::Pause& request = *message.mutable_pause();
  request.set_reason(cat("the daemon of node ", node_.self.name(), " was stopped"));
  request.set_timeout_ns(node_.settings.restart_grace.count());
  for (const auto& [rank, state] : ranks_) {
    if (!state.present) request.add_lost(index(rank));
  }
  for (const wire::Node& node : roster_.nodes()) {
    request.set_ack_from(node.incarnation());
    if (!settled_.contains(node.address())) node_.message_sender.send(node.address(), message);
  }
  pause(request);
}

bool LocalJob::is_drained() const {
  const auto is_settled = [&](const wire::Node& node) { return settled_.contains(node.address()); };
  const auto is_flushed = [&](const auto& state) { return node_.clients.is_flushed(state.second.client); };
  return is_suspended_ && std::ranges::all_of(ranks_, is_flushed) &&
         (!has_roster() || (is_still() && std::ranges::all_of(roster_.nodes(), is_settled)));
}

/// Only a daemon that stops or starts can put the deadline off, or trouble that went round would never end
/// the job.
void LocalJob::pause(const wire::Pause& pause) {
  const Duration timeout(pause.timeout_ns());
  if (!interruption_ || (pause.ack_from() != 0 && RunningClock::now() + timeout > interruption_->deadline))
    interruption_ = {pause.reason(), timeout, RunningClock::now() + timeout};
  lose(pause.lost());
  if (std::exchange(phase_, Phase::paused) == Phase::paused) return proceed();

  log::info("job ", quote(name()), " pauses: ", pause.reason());
  const auto hold = [](ProxyJob& job, const Task& done) {
    job.set_held(true);
    job.when([&job] { return job.is_quiet(); }, done);
  };
  on_every_worker(hold, with_this_roster([this] {
                    is_quiet_ = true;
                    proceed();
                  }));
}

void LocalJob::put_off_deadline() {
  if (!interruption_) return;
  interruption_->deadline =
      std::max(interruption_->deadline, RunningClock::now() + node_.settings.heartbeat_limit);
}

/// The ranks remember them too, in case this daemon is the next to go.
void LocalJob::lose(const google::protobuf::RepeatedField<std::uint32_t>& ranks) {
  wire::Reply event;
  for (const std::uint32_t rank : ranks) {
    if (lost_.insert(rank).second) event.mutable_absent()->add_ranks(rank);
  }
  if (event.has_absent()) send_to_ranks(event);
}

bool LocalJob::is_still() const { return can_resume() && is_home_still_(id_); }

void LocalJob::proceed() {
  if (!is_still()) return;
  wire::PeerMessage message = message_for(id_);
  message.mutable_pause_ack();
  for (const std::string& asker : std::exchange(askers_, {})) node_.message_sender.send(asker, message);
  if (!is_suspended_ && !std::exchange(has_attended_, true)) attend();
}

wire::ResumeRequest LocalJob::attendance() const {
  wire::ResumeRequest attendance;
  wire::Roster& job = *attendance.mutable_job();
  job.set_uid(uid());
  job.set_name(name());
  job.set_max_heap(roster_.max_heap());
  job.set_tag(roster_.tag());
  job.set_token(token());
  attendance.set_size(roster_.ranks_size());
  return attendance;
}

void LocalJob::attend() {
  wire::ResumeRequest present = attendance();
  present.mutable_lost()->Add(lost_.begin(), lost_.end());
  for (const auto& [rank, state] : ranks_) {
    wire::JoinRequest& join_request = *present.add_ranks();
    join_request.mutable_join()->set_rank(index(rank));
    join_request.mutable_join()->set_size(present.size());
    *join_request.mutable_node() = node_.self;
    join_request.set_client(static_cast<std::uint64_t>(state.client));
    *join_request.mutable_worker_address() = node_.network.worker_address(state.placement.worker);
  }
  rendezvous_.send_request(id_, std::move(present), spans_nodes_);
}

std::string LocalJob::describe_absence(const std::vector<std::uint32_t>& ranks, const std::string& node,
                                       Duration limit) {
  return cat(describe_ranks(ranks), " (node ", node, ") did not come back within ", format_duration(limit),
             " of a restart of the daemon");
}

void LocalJob::tick_while_paused() {
  if (is_suspended_) return has_roster() ? ask_nodes_to_pause() : void();
  const Duration limit = node_.settings.heartbeat_limit;
  if (const auto awaited = awaited_ranks();
      !awaited.empty() && RunningClock::now() - running_since_ > limit) {
    return fail(describe_absence(awaited, node_.self.name(), limit), Cause::restart,
                blame_on(awaited.front()));
  }
  ask_for_time();
  if (const auto& [reason, timeout, deadline, missing] = *interruption_; RunningClock::now() > deadline) {
    if (has_roster() && !is_still())
      return fail(cat(reason, ", and what was under way did not complete"), Cause::node_lost);
    return fail(cat(reason, ", and ", missing.empty() ? "the job's nodes" : missing,
                    " did not come back within ", format_duration(timeout)),
                Cause::node_lost);
  }
  query_next_node();
  has_attended_ = false;
  proceed();
}

/// The next node, counting round, that has ranks to come back.
wire::NodeRanks LocalJob::next_node() const {
  if (!has_roster()) return next_node_;
  const std::uint32_t nodes = roster_.nodes_size();
  const std::uint32_t own = *find_node(roster_, node_.self.incarnation());
  std::uint32_t nearest = nodes;
  wire::NodeRanks next;
  for (int rank = 0; rank < roster_.ranks_size(); ++rank) {
    const wire::Roster::RankEntry& seat = roster_.ranks(rank);
    const std::uint32_t distance = (seat.node() + nodes - own) % nodes;
    if (seat.is_lost() || lost_.contains(rank) || distance == 0 || distance > nearest) continue;
    if (distance < nearest) next.clear_ranks();
    nearest = distance;
    next.set_name(roster_.nodes(static_cast<int>(seat.node())).name());
    next.add_ranks(rank);
  }
  return next;
}

/// A new daemon whose ranks of this job have all died knows nothing of the job, and would be waited for until
/// the grace is over. So each node asks after the next.
void LocalJob::query_next_node() {
  wire::PeerMessage message = message_for(id_);
  wire::ReattachQuery& query = *message.mutable_reattach_query();
  query.set_uid(uid());
  query.set_token(token());
  *query.mutable_node() = next_node();
  const auto is_lost = [&](std::uint32_t rank) { return lost_.contains(rank); };
  if (std::ranges::all_of(query.node().ranks(), is_lost)) return;
  for (const wire::Node& node : node_.membership.members().nodes()) {
    const bool is_new = !find_node(roster_, node.incarnation());
    if (node.name() == query.node().name() && is_new) node_.message_sender.send(node.address(), message);
  }
}

void LocalJob::resume(JobId id, wire::Roster roster) {
  for (Worker* worker : std::exchange(workers_, {})) worker->remove_job(id_);
  id_ = id;
  roster_ = std::move(roster);
  phase_ = Phase::resuming;
  resumed_ = Clock::now();
  is_quiet_ = has_attended_ = false;
  askers_.clear();
  settled_.clear();
  near_.clear();
  lost_.clear();
  wire::Ranks lost;
  for (int rank = 0; rank < roster_.ranks_size(); ++rank) {
    if (roster_.ranks(rank).is_lost()) lost.add_ranks(rank);
  }
  lose(lost.ranks());

  open_stations();
  for (const auto& [rank, state] : ranks_) furnish(rank, state);
  if (is_suspended_) return ask_nodes_to_pause();
  // A frame for a job that its worker does not have would be dropped, so no node goes on before all have it.
  on_every_worker([](ProxyJob&, const Task& done) { done(); }, with_this_roster([this] {
                    testify(std::make_shared<Deposition>(Deposition{ranks_.begin()}));
                  }));
}

void LocalJob::furnish(Rank rank, const RankState& state) {
  worker_of(rank).install_rank(id_, rank,
                               {.gpu_queue = state.gpu,
                                .host_heap = state.heaps[wire::HOST_HEAP],
                                .gpu_heap = state.heaps[wire::GPU_HEAP],
                                .regions = {state.regions.begin(), state.regions.end()},
                                .host_ring = state.rings[0],
                                .gpu_ring = state.rings[1],
                                .has_left = !state.present});
}

/// One page in each turn of the loop, since a ledger can have thousands.
void LocalJob::testify(const std::shared_ptr<Deposition>& rest) {
  if (phase_ != Phase::resuming) return;
  wire::PeerMessage message = message_for(id_);
  if (rest->pages.empty() && rest->next == ranks_.end()) {
    wire::Ranks& departed = *message.mutable_heap_reports_done();
    for (const auto& [rank, state] : ranks_) {
      if (!state.present) departed.add_ranks(index(rank));
    }
    return send_to_coordinator(std::move(message));
  }
  if (rest->pages.empty()) {
    const auto& [rank, state] = *rest->next++;
    rest->rank = rank;
    rest->pages = state.table.pages();
  }
  message.mutable_heap_report()->set_rank(index(rest->rank));
  *message.mutable_heap_report()->mutable_page() = std::move(rest->pages.back());
  rest->pages.pop_back();
  send_to_coordinator(std::move(message));
  node_.loop.post(with_this_roster([this, rest] { testify(rest); }));
}

/// The old home took its votes with it, and the old workers what they had to drain.
void LocalJob::go_on() {
  log::info("job ", quote(name()), " goes on");
  phase_ = Phase::running;
  interruption_.reset();
  for (Worker* worker : workers_) worker->change_job(id_, [](ProxyJob& job) { job.set_held(false); });
  for (auto& [rank, state] : ranks_) {
    try {
      send_vote(rank, nullptr);
      for (const auto& [id, vote] : state.table.open_requests()) send_vote(rank, &vote);
      if (state.leaving_region != impl::Region::none) deregister(rank, state.leaving_region);
      ReceivedFd none;
      if (const auto request = std::exchange(state.deferred, {})) handle(rank, *request, none);
    } catch (const Failure& failure) {
      node_.clients.refuse(state.client, failure);
    }
  }
}

}  // namespace farheap::daemon
