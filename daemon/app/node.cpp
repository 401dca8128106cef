// Set-up, and what arrives from other daemons. What arrives from clients is in node_requests.cpp, and
// what concerns restarts in node_restarts.cpp.
#include "daemon/app/node.hpp"

#include "common/random.hpp"
#include "daemon/regions/endpoints.hpp"
#include "proto/blame.hpp"

namespace farheap::daemon {
namespace {

wire::Node identify(const Settings& settings, Incarnation incarnation, const Peers* peers) {
  wire::Node node;
  node.set_name(settings.node);
  node.set_incarnation(static_cast<std::uint64_t>(incarnation));
  if (peers != nullptr) node.set_address(peers->address());
  return node;
}

}  // namespace

Node::Node(EventLoop& loop, const Settings& settings, const std::optional<LocalAddress>& listening,
           const TransportFactory& open_transport, KeeperMode keeper)
    : loop_(loop),
      settings_(settings),
      incarnation_(Incarnation{random_id()}),
      quotas_(settings),
      host_setup_(loop),
      network_(settings, listening, open_transport),
      gpus_(loop, settings, network_.machine()),
      workers_(start_workers()),
      peers_(listen_for_peers()),
      self_(identify(settings, incarnation_, peers_.get())),
      clients_(loop, settings, quotas_,
               {[this](ClientId client, uid_t uid, const wire::Request& request, ReceivedFd& received_fd) {
                  serve(client, uid, request, received_fd);
                },
                [this](ClientId client) { forget_client(client); }}),
      membership_(loop, *this, settings, self_,
                  [this](ClientId client, const Failure& failure) { clients_.refuse(client, failure); }),
      rendezvous_(*this, membership_, settings.heartbeat_limit),
      history_(*this, clients_, settings.heartbeat_limit),
      endpoints_(std::make_unique<Endpoints>(context_, keeper)) {
  for (std::size_t rail = 0; rail < network_.nics().size(); ++rail) tell_workers_of(static_cast<Rail>(rail));
  for (const auto& worker : workers_) watchdogs_.emplace_back(*worker, settings.heartbeat_limit);
  log::info("ready on ", quote(settings.socket), peers_ ? cat(", and for peers on ", self_.address()) : "");
}

Node::~Node() {
  jobs_.clear();
  endpoints_.reset();
  host_setup_
      .stop();  // so that `gpus_`, which empties the loop's mailbox, is the last to find anything there
}

std::unique_ptr<Peers> Node::listen_for_peers() {
  if (settings_.listen.empty()) return nullptr;
  return Peers::listen(
      loop_, settings_, incarnation_,
      {[this](const std::string& sender, const wire::PeerMessage& message) { route(sender, message); },
       [this](const PeerEvent& event) { on_peer_event(event); }});
}

std::vector<std::unique_ptr<Worker>> Node::start_workers() {
  const auto on_failure = [this, &loop = loop_](JobId id, const Failure& failure) {
    loop.post([this, id, reason = std::string(failure.what()), cause = cause_of(failure.code()),
               blame = BlamedFailure::blame_in(failure)] {
      with_job(id, [&](LocalJob& job) { job.fail(reason, cause, blame); });
      endpoints_->fail_session(id, reason);
    });
  };
  const auto on_link_broken = [this, &loop = loop_](JobId id, const std::string& reason) {
    loop.post([this, id, reason] {
      with_job(id, [&](LocalJob& job) { job.suspect(reason, Cause::link_or_gpu); });
      endpoints_->fail_session(id, reason);
    });
  };
  std::vector<std::unique_ptr<Worker>> workers;
  for (WorkerResources& post : network_.worker_resources()) {
    gpus_.pin_while_open(post.pool.arena());
    const WorkerId self{incarnation_, static_cast<std::uint32_t>(workers.size())};
    workers.push_back(std::make_unique<Worker>(settings_, post.pool, self, post.local_nics.size(), post.cpus,
                                               Worker::Listener{on_failure, on_link_broken}));
  }
  return workers;
}

void Node::tell_workers_of(Rail rail) {
  for (std::size_t i = 0; i < workers_.size(); ++i)
    workers_[i]->set_local_nic(rail, network_.worker_resources()[i].local_nics[rail]);
}

void Node::watch_workers() {
  for (WorkerWatchdog& watchdog : watchdogs_) {
    const bool was_stuck = watchdog.is_stuck();
    watchdog.tick();
    if (!watchdog.is_stuck()) continue;
    if (!was_stuck) log::error(describe_stuck_worker());
    for (const auto& [id, job] : jobs_) {
      if (job->uses(watchdog.worker())) job->fail(describe_stuck_worker(), Cause::link_or_gpu);
    }
  }
}

std::string Node::describe_stuck_worker() const {
  return cat("a proxy worker of node ", self_.name(), " has been stuck for ",
             format_duration(settings_.heartbeat_limit),
             "; look for a fault of a GPU or a NIC in dmesg there, and restart that daemon");
}

void Node::with_job(JobId id, const std::function<void(LocalJob&)>& action) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return;
  action(*job->second);
  if (has_ended(*job->second)) jobs_.erase(job);
}

bool Node::has_ended(const LocalJob& job) {
  if (!job.over()) return false;
  history_.remember(job.record());
  statistics_.count_end(job.snapshot().work, job.cause());
  if (const auto coordinator = coordinators_.find(job.id());
      coordinator != coordinators_.end() && coordinator->second.is_paused())
    coordinators_.erase(coordinator);
  return true;
}

void Node::drop_ended_jobs() {
  std::erase_if(jobs_, [this](const auto& job) { return has_ended(*job.second); });
}

std::shared_ptr<LocalJob> Node::find_job(uid_t uid, std::uint64_t token) const {
  for (const auto& [id, job] : jobs_) {
    if (job->uid() == uid && job->token() == token && !job->over()) return job;
  }
  return nullptr;
}

std::function<bool(JobId)> Node::is_home_still() {
  return [this](JobId id) {
    const auto coordinator = coordinators_.find(id);
    return coordinator == coordinators_.end() || coordinator->second.is_quiesced();
  };
}

void Node::tick() {
  if (!serving_since_) serving_since_ = RunningClock::now();
  membership_.tick();
  for (auto& [id, coordinator] : coordinators_) coordinator.tick();
  watch_workers();
  drop_ended_jobs();  // in callbacks
  for (const auto& [id, job] : jobs_) job->tick();
  drop_ended_jobs();
  rendezvous_.tick();
  endpoints_->tick();
  // Ending a tie takes its worker, so endpoints can learn that it is stuck only from the daemon's silence.
  const bool serves_endpoints = !watchdogs_.at(NodeContext::kSessionWorker).is_stuck();
  clients_.send_heartbeats([&](ClientId client) { return serves_endpoints || bindings_.contains(client); });
  history_.tick();
  statistics_.tick(membership_.members(), Clock::now());
  gpus_.close_unused();
  network_.tick(host_setup_, [this](Rail rail) { tell_workers_of(rail); });
  if (peers_) peers_->tick();
  if (!jobs_.empty() || !coordinators_.empty() || !placements_.empty() || endpoints_->has_regions())
    last_needed_ = Clock::now();
}

/// A client that only asks questions holds the daemon while it is connected, and no longer.
bool Node::has_idled_for(Duration time) const {
  const bool serves_others =
      membership_.registry() == self_.address() && membership_.members().nodes_size() > 1;
  return Clock::now() - last_needed_ >= time && clients_.empty() && !serves_others;
}

void Node::send(const std::string& address, wire::PeerMessage message) {
  if (address == self_.address()) {
    ++own_notes_;
    loop_.post([this, message = std::move(message)] {
      --own_notes_;
      route(self_.address(), message);
    });
  } else if (peers_) {
    peers_->send(address, std::move(message));
  }
}

void Node::route(const std::string& sender, const wire::PeerMessage& message) {
  if (membership_.handle(message) || endpoints_->handle(sender, message)) return;
  switch (message.kind_case()) {
    case wire::PeerMessage::kFormed:
      return open_home(JobId{message.job()}, message.formed());
    case wire::PeerMessage::kAllocRequest:
    case wire::PeerMessage::kPrepared:
    case wire::PeerMessage::kLeft:
    case wire::PeerMessage::kReportFailure:
    case wire::PeerMessage::kProbeCoordinator:
    case wire::PeerMessage::kHeapReport:
    case wire::PeerMessage::kHeapReportsDone:
      return route_to_home(sender, message);
    case wire::PeerMessage::kStart:
      if (message.start().previous_ids().empty()) return start_job(JobId{message.job()}, message.start());
      resume_job(JobId{message.job()}, message.start());
      return;
    case wire::PeerMessage::kPause:
      return route_pause(sender, message);
    case wire::PeerMessage::kReattachQuery:
      return answer_reattach_query(sender, message);
    case wire::PeerMessage::kResumeRequest:
      return rendezvous_.handle_request(JobId{message.job()}, message.resume_request());
    case wire::PeerMessage::kSurvivorQuery:
      return answer_survivor_query(sender, message.survivor_query());
    case wire::PeerMessage::kReportQuery:
      return answer_inquiry(sender, JobId{message.job()}, message.report_query());
    case wire::PeerMessage::kQueryReply:
      return history_.take_account(sender, message.query_reply());
    default:
      return route_to_job(sender, message);
  }
}

/// A reunion can form twice, and only the first roster finds the job still waiting.
void Node::open_home(JobId id, const wire::Roster& roster) {
  if (roster.previous_ids().empty() || resume_job(id, roster))
    coordinators_.try_emplace(id, static_cast<MessageSender&>(*this), id, roster, settings_.max_heap);
}

void Node::route_to_home(const std::string& sender, const wire::PeerMessage& message) {
  const JobId id{message.job()};
  const auto coordinator = coordinators_.find(id);
  if (coordinator == coordinators_.end())
    return message.has_probe_coordinator() ? answer_stray_probe(sender, message) : void();
  coordinator->second.handle(message);
  if (coordinator->second.over()) {
    coordinators_.erase(coordinator);
  } else if (coordinator->second.is_paused()) {
    with_job(id, [](LocalJob& job) { job.proceed(); });
  }
}

void Node::route_to_job(const std::string& sender, const wire::PeerMessage& message) {
  if (message.has_probe_node() && !jobs_.contains(JobId{message.job()})) answer_stray_probe(sender, message);
  with_job(JobId{message.job()}, [&](LocalJob& job) { job.handle(sender, message); });
}

/// A link can fail in one direction only, and a daemon can restart between two probes. A probe for a job that
/// is not here is how the other side then finds out.
void Node::answer_stray_probe(const std::string& sender, const wire::PeerMessage& probe) {
  const JobRecord* ended = history_.find(JobId{probe.job()});
  const bool has_failed = ended != nullptr && !ended->report.failure().empty();
  const std::string reason = has_failed
                                 ? ended->report.failure()
                                 : cat("node ", self_.name(), " has restarted or lost touch with the job");
  wire::PeerMessage answer = message_for(JobId{probe.job()});
  if (!has_failed && settings_.restart_grace > Duration()) {
    answer.mutable_pause()->set_reason(reason);
    answer.mutable_pause()->set_timeout_ns(settings_.heartbeat_limit.count());
  } else if (probe.has_probe_coordinator()) {
    answer.set_failed(reason);
  } else {
    answer.set_report_failure(reason);
  }
  send(sender, std::move(answer));
}

void Node::on_peer_event(const PeerEvent& event) {
  for (auto& [id, coordinator] : coordinators_) coordinator.on_peer_event(event);
  for (const auto& [id, job] : jobs_) job->on_peer_event(event);
  drop_ended_jobs();
  history_.on_peer_event(event);
  endpoints_->on_peer_event(event);
  statistics_.on_peer_event(event, Clock::now());
  membership_.on_peer_event(event);
}

}  // namespace farheap::daemon
