// The gRPC server and client that carry authenticated batches of messages between daemons.
//
// Only one call to each peer is under way at a time, which keeps the messages in order. Each call must be
// answered within the heartbeat limit. So every message is also a heartbeat, and code that depends on a peer
// sends it a message now and then.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

/// The connections to all other daemons. It hides gRPC from the rest of the daemon.
class Peers : public MessageSender {
 public:
  /// Both callbacks run on the event loop.
  struct Listener {
    std::function<void(const std::string& sender, const wire::PeerMessage&)> on_message;
    std::function<void(const PeerEvent&)> on_peer_event;
  };

  /// Starts the server on the `listen` address, and throws if that fails.
  static std::unique_ptr<Peers> listen(EventLoop& loop, const Settings& settings, Incarnation self,
                                       Listener listener);

  /// Returns the address that other daemons are told, including the port that was picked.
  virtual const std::string& address() const = 0;
  /// Fills in, for `farheap status`, how peers are authenticated and whether their messages are encrypted.
  virtual void describe_security(wire::DaemonStatus& status) const = 0;
  /// Returns whether every daemon that has been answering has received all messages for it.
  virtual bool is_flushed() const = 0;
  /// Times out unanswered calls. Call it several times within the heartbeat limit.
  virtual void tick() = 0;
};

}  // namespace farheap::daemon
