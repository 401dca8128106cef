// Owns all parts of a running daemon, connects them to each other, and drives their timers. Only the event
// loop's thread may use it.
#pragma once

#include <memory>
#include <optional>

#include "daemon/app/router.hpp"
#include "daemon/app/worker_pool.hpp"
#include "daemon/keeper/keeper_mode.hpp"

namespace farheap::daemon {

class Node {
 public:
  /// Starts the daemon's threads, and listens for clients. `listening` is how peers reach the daemon, if they
  /// do. `loop` and `settings` outlive the node.
  Node(EventLoop& loop, const Settings& settings, const std::optional<LocalAddress>& listening,
       const TransportFactory& open_transport, KeeperMode keeper = KeeperMode::none);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Sends heartbeats and checks timeouts. Call it several times within the heartbeat limit.
  void tick();
  /// Whether it has had no job or region for that long, has no client, and is the registry of no other node.
  bool has_idled_for(Duration time) const;
  /// Whether a new daemon would choose better NICs, and no job or endpoint is using the present ones.
  bool can_change_nics() const { return network_.has_better_nic() && table_.empty() && clients_.empty(); }
  /// Whether every daemon that has been answering has received all its messages.
  bool is_flushed() const { return messaging_.is_flushed(); }
  /// Returns what the health probes and systemd are told.
  DaemonHealth health() const;

  JobShutdown& shutdown() { return shutdown_; }
  Gpus& gpus() { return gpus_; }
  const AdminService& admin() const { return admin_; }
  RegionService& regions() { return *regions_; }

 private:
  /// These three pass everything to `router_`, on the event loop.
  Worker::Listener worker_listener(EventLoop& loop);
  Peers::Listener peer_listener();
  Clients::Listener client_listener();
  void fail_jobs_of(const Worker& stuck);

  Clock::time_point started_ = Clock::now();
  IdleTimer idle_timer_;
  Incarnation incarnation_;
  Quotas quotas_;

  // Each of these outlives the things that it makes for those below it.
  SetupThread host_setup_;
  Network network_;
  Gpus gpus_;
  WorkerPool workers_;
  NodeMessaging messaging_;
  Clients clients_;
  Membership membership_;
  Statistics statistics_;
  NodeContext context_;

  ResumeRendezvous rendezvous_;
  JobHistory history_;
  ClusterQueries queries_;
  std::unique_ptr<RegionService> regions_;
  JobTable table_;
  JobShutdown shutdown_;
  JobAdmission admission_;
  AdminService admin_;
  SurvivorService survivors_;
  Router router_;
};

}  // namespace farheap::daemon
