// A registry lists the nodes, brings the ranks of each job together, and records the one successor of a job
// that has failed. A running job does not need it.
#pragma once

#include <memory>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

class Registry {
 public:
  /// Serves every node that names this daemon as its registry.
  static std::unique_ptr<Registry> embedded(MessageSender& message_sender, Duration heartbeat_limit);
  /// Serves this node, from what all nodes keep in etcd.
  static std::unique_ptr<Registry> in_etcd(EventLoop& loop, MessageSender& message_sender,
                                           const Settings& settings, const wire::Node& self);
  virtual ~Registry() = default;

  /// Sees every note that comes to the daemon, and returns true for one that was for the registry alone.
  virtual bool handle(const wire::PeerMessage& message) = 0;
  virtual void on_peer_event(const PeerEvent& /*event*/) {}
  virtual void tick() = 0;
};

}  // namespace farheap::daemon
