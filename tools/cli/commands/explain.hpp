// What `farheap explain` prints: where each rank of a job is, how it reaches each peer, and what it has
// moved.
#pragma once

#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

std::string explanation_as_text(const Explanation& explanation);
std::string explanation_as_json(const Explanation& explanation);

}  // namespace farheap::cli
