// Ends the processes that descend from this one, without harming other clients of an MPS server.
#pragma once

#include <sys/types.h>

#include <set>

namespace farheap::cli {

/// Returns this process's children.
std::set<pid_t> children();
/// Stops the kernels of `processes` and of their descendants. SIGKILL lets no process stop its own, and under
/// MPS they would fault every other client.
void stop_mps_clients(const std::set<pid_t>& processes);
/// Kills the processes that the ranks have left behind, which have become this process's children. `spared`
/// has the children that this process had before it started any rank.
void kill_orphans(const std::set<pid_t>& spared);

}  // namespace farheap::cli
