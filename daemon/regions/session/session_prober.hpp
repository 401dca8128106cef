// Finds the sessions whose other end is gone, by probing the daemons that they lead to.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/context/node_context.hpp"
#include "daemon/regions/session/session_end.hpp"

namespace farheap::daemon {

/// A daemon that restarts or loses contact drops all of its ends that lead here. So one probe for each daemon
/// is enough, and the other ends are probed only after one has turned out to be unknown there.
class SessionProber {
 public:
  explicit SessionProber(const NodeContext& node) : node_(node) {}

  /// Starts to watch an end that has been accepted. An end whose session stays within this node is ignored.
  void add(SessionEndId id, const SessionEnd& end);
  /// Stops watching an end, if it is watched.
  void remove(const SessionEnd& end);
  /// Makes the next tick probe every end that leads to the daemon at `address`.
  void probe_all_at(const std::string& address);
  /// Sends a probe for the oldest end that leads to each daemon.
  void tick();

 private:
  struct RemoteNode {
    std::map<std::uint64_t, SessionEndId> ends;  // by serial
    bool probes_all = false;
  };

  const NodeContext& node_;
  std::map<std::string, RemoteNode> remote_nodes_;  // by address
};

}  // namespace farheap::daemon
