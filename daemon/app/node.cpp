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
               {[this](ClientId client, uid_t uid, const wire::Request& request, Enclosure& enclosure) {
                  serve(client, uid, request, enclosure);
                },
                [this](ClientId client) { forget_client(client); }}),
      membership_(loop, *this, settings, self_,
                  [this](ClientId client, const Failure& failure) { clients_.refuse(client, failure); }),
      reunions_(*this, membership_, settings.heartbeat_limit),
      chronicle_(*this, clients_, settings.heartbeat_limit),
      endpoints_(std::make_unique<Endpoints>(
          Facilities{settings, self_, loop, *this, clients_, membership_, quotas_, gpus_, host_setup_,
                     network_, *workers_.front(), statistics_},
          keeper)) {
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
  return Peers::listen(loop_, settings_, incarnation_,
                       {[this](const std::string& sender, const wire::Note& note) { route(sender, note); },
                        [this](const PeerNews& news) { hear(news); }});
}

std::vector<std::unique_ptr<Worker>> Node::start_workers() {
  const auto on_failure = [this, &loop = loop_](JobId id, const Failure& failure) {
    loop.post([this, id, reason = std::string(failure.what()), cause = cause_of(failure.code()),
               blame = BlamedFailure::blame_in(failure)] {
      with_job(id, [&](LocalJob& job) { job.fail(reason, cause, blame); });
      endpoints_->fail_tie(id, reason);
    });
  };
  const auto on_trouble = [this, &loop = loop_](JobId id, const std::string& reason) {
    loop.post([this, id, reason] {
      with_job(id, [&](LocalJob& job) { job.suspect(reason, Cause::link_or_gpu); });
      endpoints_->fail_tie(id, reason);
    });
  };
  std::vector<std::unique_ptr<Worker>> workers;
  for (Post& post : network_.posts()) {
    gpus_.pin_while_open(post.pool.arena());
    const StationId self{incarnation_, static_cast<std::uint32_t>(workers.size())};
    workers.push_back(std::make_unique<Worker>(settings_, post.pool, self, post.outlets.size(), post.cpus,
                                               Worker::Listener{on_failure, on_trouble}));
  }
  return workers;
}

void Node::tell_workers_of(Rail rail) {
  for (std::size_t i = 0; i < workers_.size(); ++i)
    workers_[i]->set_outlet(rail, network_.posts()[i].outlets[rail]);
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
  chronicle_.remember(job.record());
  statistics_.count_end(job.reading().work, job.cause());
  if (const auto home = homes_.find(job.id()); home != homes_.end() && home->second.is_paused())
    homes_.erase(home);
  return true;
}

void Node::drop_ended_jobs() {
  std::erase_if(jobs_, [this](const auto& job) { return has_ended(*job.second); });
}

std::shared_ptr<LocalJob> Node::find_job(uid_t uid, std::uint64_t pass) const {
  for (const auto& [id, job] : jobs_) {
    if (job->uid() == uid && job->pass() == pass && !job->over()) return job;
  }
  return nullptr;
}

LocalJob::Services Node::services() {
  const auto is_home_still = [this](JobId id) {
    const auto home = homes_.find(id);
    return home == homes_.end() || home->second.is_still();
  };
  return {settings_, self_, loop_,       *this,    clients_, membership_,   reunions_,
          quotas_,   gpus_, host_setup_, network_, workers_, is_home_still, statistics_};
}

void Node::tick() {
  if (!serving_since_) serving_since_ = RunningClock::now();
  membership_.tick();
  for (auto& [id, home] : homes_) home.tick();
  watch_workers();
  drop_ended_jobs();  // in callbacks
  for (const auto& [id, job] : jobs_) job->tick();
  drop_ended_jobs();
  reunions_.tick();
  endpoints_->tick();
  // Ending a tie takes its worker, so endpoints can learn that it is stuck only from the daemon's silence.
  const bool serves_endpoints = !watchdogs_.at(Facilities::kWorker).is_stuck();
  clients_.send_heartbeats([&](ClientId client) { return serves_endpoints || seats_.contains(client); });
  chronicle_.tick();
  statistics_.tick(membership_.members(), Clock::now());
  gpus_.close_unused();
  network_.tick(host_setup_, [this](Rail rail) { tell_workers_of(rail); });
  if (peers_) peers_->tick();
  if (!jobs_.empty() || !homes_.empty() || !berths_.empty() || endpoints_->has_regions())
    last_needed_ = Clock::now();
}

/// A client that only asks questions holds the daemon while it is connected, and no longer.
bool Node::has_idled_for(Duration time) const {
  const bool serves_others =
      membership_.registry() == self_.address() && membership_.members().nodes_size() > 1;
  return Clock::now() - last_needed_ >= time && clients_.empty() && !serves_others;
}

void Node::send(const std::string& address, wire::Note note) {
  if (address == self_.address()) {
    ++own_notes_;
    loop_.post([this, note = std::move(note)] {
      --own_notes_;
      route(self_.address(), note);
    });
  } else if (peers_) {
    peers_->send(address, std::move(note));
  }
}

void Node::route(const std::string& sender, const wire::Note& note) {
  if (membership_.handle(note) || endpoints_->handle(sender, note)) return;
  switch (note.kind_case()) {
    case wire::Note::kFormed:
      return open_home(JobId{note.job()}, note.formed());
    case wire::Note::kVote:
    case wire::Note::kPrepared:
    case wire::Note::kLeft:
    case wire::Note::kReportFailure:
    case wire::Note::kProbeHome:
    case wire::Note::kTestify:
    case wire::Note::kTestified:
      return route_to_home(sender, note);
    case wire::Note::kStart:
      if (note.start().formers().empty()) return start_job(JobId{note.job()}, note.start());
      resume_job(JobId{note.job()}, note.start());
      return;
    case wire::Note::kPause:
      return route_pause(sender, note);
    case wire::Note::kReattachQuery:
      return answer_reattach_query(sender, note);
    case wire::Note::kAttend:
      return reunions_.admit(JobId{note.job()}, note.attend());
    case wire::Note::kCensus:
      return answer_census(sender, note.census());
    case wire::Note::kInquiry:
      return answer_inquiry(sender, JobId{note.job()}, note.inquiry());
    case wire::Note::kAccount:
      return chronicle_.take_account(sender, note.account());
    default:
      return route_to_job(sender, note);
  }
}

/// A reunion can form twice, and only the first roster finds the job still waiting.
void Node::open_home(JobId id, const wire::Roster& roster) {
  if (roster.formers().empty() || resume_job(id, roster))
    homes_.try_emplace(id, static_cast<Courier&>(*this), id, roster, settings_.max_heap);
}

void Node::route_to_home(const std::string& sender, const wire::Note& note) {
  const JobId id{note.job()};
  const auto home = homes_.find(id);
  if (home == homes_.end()) return note.has_probe_home() ? answer_stray_probe(sender, note) : void();
  home->second.handle(note);
  if (home->second.over()) {
    homes_.erase(home);
  } else if (home->second.is_paused()) {
    with_job(id, [](LocalJob& job) { job.proceed(); });
  }
}

void Node::route_to_job(const std::string& sender, const wire::Note& note) {
  if (note.has_probe_node() && !jobs_.contains(JobId{note.job()})) answer_stray_probe(sender, note);
  with_job(JobId{note.job()}, [&](LocalJob& job) { job.handle(sender, note); });
}

/// A link can fail in one direction only, and a daemon can restart between two probes. A probe for a job that
/// is not here is how the other side then finds out.
void Node::answer_stray_probe(const std::string& sender, const wire::Note& probe) {
  const JobRecord* ended = chronicle_.find(JobId{probe.job()});
  const bool has_failed = ended != nullptr && !ended->report.failure().empty();
  const std::string reason = has_failed
                                 ? ended->report.failure()
                                 : cat("node ", self_.name(), " has restarted or lost touch with the job");
  wire::Note answer = note_for(JobId{probe.job()});
  if (!has_failed && settings_.restart_grace > Duration()) {
    answer.mutable_pause()->set_reason(reason);
    answer.mutable_pause()->set_patience_ns(settings_.heartbeat_limit.count());
  } else if (probe.has_probe_home()) {
    answer.set_failed(reason);
  } else {
    answer.set_report_failure(reason);
  }
  send(sender, std::move(answer));
}

void Node::hear(const PeerNews& news) {
  for (auto& [id, home] : homes_) home.hear(news);
  for (const auto& [id, job] : jobs_) job->hear(news);
  drop_ended_jobs();
  chronicle_.hear(news);
  endpoints_->hear(news);
  statistics_.hear(news, Clock::now());
  membership_.hear(news);
}

}  // namespace farheap::daemon
