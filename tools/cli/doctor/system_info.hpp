// What the doctor's first checks learn about the machine and its daemon, for the later checks to use.
#pragma once

#include <algorithm>
#include <optional>

#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

/// The daemon's status and the machine's topology.
struct SystemInfo {
  std::string socket;
  std::optional<Status> status = {};  ///< It is empty if no daemon answers at `socket`.
  wire::Topology topology = {};       ///< As that daemon uses it, or as a new daemon would.

  /// Whether a daemon runs that other nodes can reach.
  bool has_peers() const { return status && !status->daemon.listen().empty(); }
  /// Whether any chosen NIC is an RDMA NIC.
  bool uses_rdma() const {
    return std::ranges::any_of(topology.nics(), [](const wire::Topology::Nic& nic) {
      return nic.is_chosen() && nic.medium() != "tcp";
    });
  }
};

}  // namespace farheap::cli
