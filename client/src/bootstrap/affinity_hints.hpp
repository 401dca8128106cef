// What the calling thread knows of its place in the node, from which the daemon chooses its NICs.
#pragma once

#include "proto/attach.pb.h"

namespace farheap::client {

wire::AffinityHints find_affinity_hints(const std::string& nics);

}  // namespace farheap::client
