// How the parts of the control plane send messages to each other, whether the receiver is in this daemon or
// another.
#pragma once

#include <string>

#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// Sends control messages to daemons by their address.
class MessageSender {
 public:
  virtual ~MessageSender() = default;
  /// Queues a message, and never delivers it before returning. Messages to one address arrive in the order in
  /// which they were sent.
  virtual void send(const std::string& address, wire::PeerMessage message) = 0;
};

/// Returns an empty message about `job`.
inline wire::PeerMessage message_for(JobId job) {
  wire::PeerMessage message;
  message.set_job(static_cast<std::uint64_t>(job));
  return message;
}

/// Reports that the daemon at an address has answered for the first time, has restarted, or has been lost.
struct PeerEvent {
  std::string address;
  Incarnation incarnation;  ///< of the daemon that answers there, or 0 if none does
  std::string cause;        // words to follow the node's name in an error message
  bool is_silence = false;  ///< The daemon did not answer within the heartbeat limit.

  /// Returns whether `node` was at this address and is not the daemon that answers there.
  bool implies_loss_of(const wire::Node& node) const {
    return node.address() == address && Incarnation{node.incarnation()} != incarnation;
  }
  /// Returns a text like "node gpu-1 (10.0.0.7:7480) has restarted".
  std::string describe(const wire::Node& node) const {
    return "node " + node.name() + " (" + address + ") " + cause;
  }
};

}  // namespace farheap::daemon
