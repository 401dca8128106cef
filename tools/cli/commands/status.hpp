// `farheap status`: a daemon, the nodes of its cluster and its jobs.
#pragma once

#include <string>

#include "tools/launch/daemon_status.hpp"

namespace farheap::cli {

/// Formats the status for people.
std::string status_as_text(const Status& status);
/// Formats the status as JSON.
std::string status_as_json(const Status& status);

}  // namespace farheap::cli
