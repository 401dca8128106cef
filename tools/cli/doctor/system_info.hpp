// What the doctor has learnt about the machine and its daemon, for the checks that follow.
#pragma once

#include <algorithm>
#include <optional>

#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

struct SystemInfo {
  std::string socket;
  std::optional<Status> status = {};  ///< if a daemon answers there
  wire::Topology topology = {};       ///< as that daemon uses it, or as one would

  /// Whether a daemon runs that other nodes can reach.
  bool has_peers() const { return status && !status->daemon.listen().empty(); }
  bool uses_rdma() const {
    return std::ranges::any_of(topology.nics(), [](const wire::Topology::Nic& nic) {
      return nic.is_chosen() && nic.medium() != "tcp";
    });
  }
};

}  // namespace farheap::cli
