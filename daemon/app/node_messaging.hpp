// Carries the daemon's messages. A message to the daemon's own address goes through its event loop, and any
// other goes through `Peers`.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "daemon/cluster/rpc/peers.hpp"

namespace farheap::daemon {

class NodeMessaging final : public MessageSender {
 public:
  /// Listens for peers if the settings name an address. The listener gets the daemon's own messages too.
  NodeMessaging(EventLoop& loop, const Settings& settings, Incarnation incarnation, Peers::Listener listener);

  /// This daemon, as its peers know it. The address is empty if it has no peers.
  const wire::Node& self() const { return self_; }
  /// Whether it listens for peers. If it does not, it drops messages to other daemons.
  bool has_peers() const { return peers_ != nullptr; }
  /// Adds how peers are authenticated to `status`, if there are any.
  void describe_security(wire::DaemonStatus& status) const;

  void send(const std::string& address, wire::PeerMessage message) override;
  /// Whether this daemon, and every peer that has been answering, has received all its messages.
  bool is_flushed() const { return messages_to_self_ == 0 && (!peers_ || peers_->is_flushed()); }
  /// Call it several times within the heartbeat limit.
  void tick();

 private:
  EventLoop& loop_;
  Peers::Listener listener_;
  std::size_t messages_to_self_ = 0;  // that are waiting in the event loop
  std::unique_ptr<Peers> peers_;
  wire::Node self_;
};

}  // namespace farheap::daemon
