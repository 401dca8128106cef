// How the parts of the control plane reach each other, without knowing whether the other is in this daemon.
#pragma once

#include <string>

#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

class MessageSender {
 public:
  virtual ~MessageSender() = default;
  /// Never delivers before it returns. Notes to one address keep their order.
  virtual void send(const std::string& address, wire::PeerMessage message) = 0;
};

inline wire::PeerMessage message_for(JobId job) {
  wire::PeerMessage message;
  message.set_job(static_cast<std::uint64_t>(job));
  return message;
}

/// What became known about the daemon at an address.
struct PeerEvent {
  std::string address;
  Incarnation incarnation;  ///< of the daemon that answers there; none if nobody does
  std::string cause;
  bool is_silence = false;  ///< it has had the whole heartbeat limit to answer

  bool implies_loss_of(const wire::Node& node) const {
    return node.address() == address && Incarnation{node.incarnation()} != incarnation;
  }
  std::string describe(const wire::Node& node) const {
    return "node " + node.name() + " (" + address + ") " + cause;
  }
};

}  // namespace farheap::daemon
