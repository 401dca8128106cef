// What `farheap explain` prints: where each rank of a job is, how it reaches each peer, and what it has
// moved.
#pragma once

#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

/// Formats the report for people.
std::string explanation_as_text(const Explanation& explanation);
/// Formats the report as JSON.
std::string explanation_as_json(const Explanation& explanation);

}  // namespace farheap::cli
