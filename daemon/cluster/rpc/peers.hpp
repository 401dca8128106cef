// The gRPC edge of the daemon: authenticated batches of notes to and from other daemons.
//
// One call at a time goes to each peer, which keeps notes in order, and each must be answered within the
// heartbeat limit. So any note is a heartbeat, and whoever depends on a peer sends it one now and then.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

class Peers : public MessageSender {
 public:
  /// Both are called on the loop.
  struct Listener {
    std::function<void(const std::string& sender, const wire::PeerMessage&)> on_message;
    std::function<void(const PeerEvent&)> on_peer_event;
  };

  static std::unique_ptr<Peers> listen(EventLoop& loop, const Settings& settings, Incarnation self,
                                       Listener listener);

  /// What peers are told, with the port that was picked.
  virtual const std::string& address() const = 0;
  /// For `farheap status`: how peers are authenticated, and whether their notes are encrypted.
  virtual void describe_security(wire::DaemonStatus& status) const = 0;
  /// Whether every daemon that has been answering has all its notes.
  virtual bool is_flushed() const = 0;
  /// Call it several times within the heartbeat limit.
  virtual void tick() = 0;
};

}  // namespace farheap::daemon
