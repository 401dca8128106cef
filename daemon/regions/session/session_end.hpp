// One end of a session, and how a message reaches the daemon at the other end. proto/regions.hpp describes
// the two ranks of a session.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/context/node_context.hpp"

namespace farheap::daemon {

/// A session's id, with `kInitiator` or `kTarget`.
using SessionEndId = std::pair<JobId, Rank>;

/// Returns the id of the session's other end.
inline SessionEndId opposite(SessionEndId id) {
  return {id.first, id.second == kInitiator ? kTarget : kInitiator};
}

/// An end on this node. It belongs either to an endpoint or to a region.
struct SessionEnd {
  std::optional<ClientId> client;  ///< empty at a region
  RegionKey target;
  std::uint64_t peer;       ///< the other endpoint's id, or 0 in a session with a region
  std::string remote_name;  ///< for error messages
  wire::Node remote_node;
  std::optional<Producer> producer;  ///< who writes to this end's ring; empty at a region
  QuotaReservation reservation;
  std::vector<Attachment> descriptors;  ///< kept until they have been sent to the client
  std::uint64_t serial = 0;             ///< counts up as this daemon opens ends

  /// Returns whether commands may name the endpoint's exports. Kernels copy their local data through the ring
  /// instead.
  bool uses_exports() const { return producer == Producer::host; }
};

/// Sends `message` to the end `to`, which is in the daemon at `address`.
inline void send_to_end(MessageSender& sender, const std::string& address, SessionEndId to,
                        wire::SessionMessage message) {
  message.set_to_rank(index(to.second));
  wire::PeerMessage envelope = message_for(to.first);
  *envelope.mutable_session() = std::move(message);
  sender.send(address, std::move(envelope));
}

}  // namespace farheap::daemon
