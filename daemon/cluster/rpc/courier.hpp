// How the parts of the control plane reach each other, without knowing whether the other is in this daemon.
#pragma once

#include <string>

#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

class Courier {
 public:
  virtual ~Courier() = default;
  /// Never delivers before it returns. Notes to one address keep their order.
  virtual void send(const std::string& address, wire::Note note) = 0;
};

inline wire::Note note_for(JobId job) {
  wire::Note note;
  note.set_job(static_cast<std::uint64_t>(job));
  return note;
}

/// What became known about the daemon at an address.
struct PeerNews {
  std::string address;
  Incarnation incarnation;  ///< of the daemon that answers there; none if nobody does
  std::string cause;
  bool is_silence = false;  ///< it has had the whole heartbeat limit to answer

  bool ends(const wire::Node& node) const {
    return node.address() == address && Incarnation{node.incarnation()} != incarnation;
  }
  std::string describe(const wire::Node& node) const {
    return "node " + node.name() + " (" + address + ") " + cause;
  }
};

}  // namespace farheap::daemon
