// The daemon's control state, and the routing between its parts: clients, peers, registry, homes and jobs.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "daemon/cluster/membership.hpp"
#include "daemon/cluster/rpc/peers.hpp"
#include "daemon/job/job_coordinator.hpp"
#include "daemon/job/local_job.hpp"
#include "daemon/keeper/keeper_mode.hpp"
#include "daemon/proxy/worker_watchdog.hpp"

namespace farheap::daemon {

class Endpoints;

class Node final : MessageSender {
 public:
  /// `listening` is how peers reach the daemon, if they do.
  Node(EventLoop& loop, const Settings& settings, const std::optional<LocalAddress>& listening,
       const TransportFactory& open_transport, KeeperMode keeper = KeeperMode::none);
  ~Node() override;

  /// Heartbeats and timeouts. Call it several times within the heartbeat limit.
  void tick();
  /// Whether it has had no job or region for that long, has no client, and is the registry of no other node.
  bool has_idled_for(Duration time) const;

  /// The daemon is stopping: it admits no more ranks, and pauses its jobs for the next. Returns whether it
  /// has any.
  bool suspend_jobs();
  bool have_ranks_heard() const;
  bool are_jobs_drained() const;
  /// The daemon is stopping. Returns whether any job failed.
  bool fail_jobs(bool spares_drained);
  /// Whether the daemons that answer have had all their notes.
  bool is_flushed() const { return own_notes_ == 0 && (!peers_ || peers_->is_flushed()); }

  Endpoints& endpoints() { return *endpoints_; }

  // These are in telemetry/readings.cpp.
  MetricsSnapshot snapshot() const;
  DaemonHealth health() const;

 private:
  /// It lasts as long as its client's connection, and so outlasts a job that fails.
  struct ClientBinding {
    std::weak_ptr<LocalJob> job;
    Rank rank;
    uid_t uid;
    std::uint64_t token;
  };

  void send(const std::string& address, wire::PeerMessage message) override;
  void route(const std::string& sender, const wire::PeerMessage& message);
  void route_to_home(const std::string& sender, const wire::PeerMessage& message);
  void route_to_job(const std::string& sender, const wire::PeerMessage& message);
  void on_peer_event(const PeerEvent& event);
  void open_home(JobId id, const wire::Roster& roster);
  void answer_stray_probe(const std::string& sender, const wire::PeerMessage& probe);

  void serve(ClientId client, uid_t uid, const wire::Request& request, ReceivedFd& received_fd);
  void check_may_join(ClientId client, const wire::Join& join);
  void join(ClientId client, uid_t uid, const wire::Join& join);
  void start_job(JobId id, const wire::Roster& roster);
  void forget_client(ClientId client);

  void take_back(ClientId client, uid_t uid, const wire::Reattach& reattach);
  /// Returns false unless a job here was waiting for that roster.
  bool resume_job(JobId id, const wire::Roster& roster);
  void route_pause(const std::string& sender, const wire::PeerMessage& message);
  void answer_reattach_query(const std::string& sender, const wire::PeerMessage& message);

  void report_status(ClientId client, uid_t uid);
  void report_topology(ClientId client);
  void explain(ClientId client, uid_t uid, const std::string& name);
  void answer_inquiry(const std::string& asker, JobId id, std::uint64_t inquiry);
  void report_standings(ClientId client, uid_t uid, std::uint64_t serial);
  void query_survivors(ClientId client, uid_t uid, std::uint64_t token);
  void note_regrouping(ClientId client, uid_t uid, const wire::Regrouped& regrouped);
  /// Throws if this daemon does not remember it.
  const JobRecord& recall_ended_job(uid_t uid, std::uint64_t token) const;
  void answer_survivor_query(const std::string& asker, const wire::SurvivorQuery& survivor_query);
  void inquire(ClientId client, JobRecord job, JobHistory::Question question);

  std::unique_ptr<Peers> listen_for_peers();
  std::vector<std::unique_ptr<Worker>> start_workers();
  void tell_workers_of(Rail rail);
  /// Fails the jobs of a worker that is stuck.
  void watch_workers();
  std::string describe_stuck_worker() const;
  /// Runs `action` on the job if it is still here, and drops the job if that ends it.
  void with_job(JobId id, const std::function<void(LocalJob&)>& action);
  /// Returns whether the job is over, and then keeps its record.
  bool has_ended(const LocalJob& job);
  void drop_ended_jobs();
  /// Null unless it is here and not over.
  std::shared_ptr<LocalJob> find_job(uid_t uid, std::uint64_t token) const;
  std::function<bool(JobId)> is_home_still();

  EventLoop& loop_;
  const Settings& settings_;
  Clock::time_point started_ = Clock::now();
  std::optional<RunningClock::TimePoint> serving_since_;  // its first tick
  Clock::time_point last_needed_ = started_;
  Incarnation incarnation_;
  Quotas quotas_;
  bool is_stopping_ = false;
  bool are_jobs_suspended_ = false;
  std::size_t own_notes_ = 0;  // on their way to this daemon itself

  // Each of these outlives the things that it makes for those below.
  SetupThread host_setup_;
  Network network_;
  Gpus gpus_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<WorkerWatchdog> watchdogs_;
  std::unique_ptr<Peers> peers_;
  wire::Node self_;
  Clients clients_;

  Membership membership_;
  ResumeRendezvous rendezvous_;
  JobHistory history_;
  Statistics statistics_{!settings_.metrics.empty(), workers_.size(), network_.nics().size()};
  NodeContext context_{settings_, self_,       loop_,    *this,    clients_,          membership_, quotas_,
                       gpus_,     host_setup_, network_, workers_, *workers_.front(), statistics_};
  std::unique_ptr<Endpoints> endpoints_;
  std::map<ClientId, RankPlacement> placements_;  // of those that are enrolling
  std::map<ClientId, ClientBinding> bindings_;
  std::map<JobId, JobCoordinator> coordinators_;
  std::map<JobId, std::shared_ptr<LocalJob>> jobs_;
};

}  // namespace farheap::daemon
