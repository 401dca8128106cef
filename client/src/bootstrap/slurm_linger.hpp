// Keeps Slurm from killing an auto-started daemon that other nodes still need. Slurm kills all that a step
// has started on a node as soon as the step's tasks there have exited, but a daemon must serve its ranks'
// memory after they have left.
#pragma once

#include <string>

namespace farheap::client {

/// In a step of Slurm, makes this process wait when it exits. It waits for as long as the daemon at `socket`
/// has a job whose ranks have left on this node but not on all others. Outside Slurm it does nothing.
void linger_at_exit_for(const std::string& socket);

}  // namespace farheap::client
