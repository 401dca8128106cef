// Puts into words what a wait on words has not seen yet.
#pragma once

#include <string>

#include "farheap/farheap.h"

namespace farheap::client {

/// Completes "rank 0 waited ...", with the value that a word holds and the one that is wanted. `watch` has
/// been checked, and its arrays are in host memory.
std::string describe_unmet(const farheap_watch& watch);

}  // namespace farheap::client
