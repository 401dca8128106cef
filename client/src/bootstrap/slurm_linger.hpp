// Keeps Slurm from killing an own daemon that other nodes still need. Slurm ends all that a step has started
// on a node as soon as its tasks there have exited, and a daemon serves its ranks' memory after they have
// left.
#pragma once

#include <string>

namespace farheap::client {

/// In a step of Slurm, makes this process wait as it exits, for as long as that daemon has a job whose ranks
/// have left on this node and not on all others.
void linger_at_exit_for(const std::string& socket);

}  // namespace farheap::client
