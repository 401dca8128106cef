// The interface of a registry. A registry lists the nodes, runs the rendezvous of each job's ranks, and
// records the one successor of a failed job. A running job does not need it.
#pragma once

#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

/// A registry receives its requests as peer messages, and answers with peer messages. It runs on the event
/// loop.
class Registry {
 public:
  virtual ~Registry() = default;

  /// Sees every message that the daemon receives, and returns true if the message was only for the registry.
  virtual bool handle(const wire::PeerMessage& message) = 0;
  /// Tells the registry that another daemon has answered, restarted or been lost.
  virtual void on_peer_event(const PeerEvent& /*event*/) {}
  /// Handles timeouts. Call it several times within the heartbeat limit.
  virtual void tick() = 0;
};

}  // namespace farheap::daemon
