// What `farheap top` shows: the rates between two of a daemon's reports.
#pragma once

#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

struct Sample {
  Status status;
  wire::Topology topology;
};

/// If `lines` are too few, each table keeps its busiest rows. `before` may be `now`, or from a daemon that
/// has since restarted, and then there are no rates.
std::string top_view(const Sample& before, const Sample& now, std::size_t lines);

}  // namespace farheap::cli
