// What a process can tell the daemon about its position in the node. The daemon chooses NICs from that.
#pragma once

#include "proto/attach.pb.h"

namespace farheap::client {

/// Returns the calling thread's GPU and CPUs, with the NICs that the user has asked for. It does not
/// initialise CUDA.
wire::AffinityHints find_affinity_hints(const std::string& nics);

}  // namespace farheap::client
