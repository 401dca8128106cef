// Describes, for an error message, the condition that a wait on words has not seen.
#pragma once

#include <string>

#include "farheap/farheap.h"

namespace farheap::client {

/// Returns text that completes "rank 0 waited ...", with the value that a word holds and the value that is
/// wanted. `watch` must have been checked, and its arrays must be in host memory.
std::string describe_unmet(const farheap_watch& watch);

}  // namespace farheap::client
