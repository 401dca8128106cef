// What `farheap top` shows: the rates between two of a daemon's reports.
#pragma once

#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

/// A daemon's reports at one moment.
struct Sample {
  Status status;
  wire::Topology topology;
};

/// Returns the view of the rates between two samples. If the tables do not fit in `lines`, each keeps its
/// busiest rows. It shows no rates if `before` is `now`, or if the daemon has restarted between them.
std::string top_view(const Sample& before, const Sample& now, std::size_t lines);

}  // namespace farheap::cli
