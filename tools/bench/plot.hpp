// Draws the benchmark's rows: latency and bandwidth by size, for each kind of memory and path.
#pragma once

#include "tools/bench/report.hpp"

namespace farheap::bench {

/// Returns the plot as an SVG document. Throws if no row has `is_by_size` set.
std::string plot(const std::vector<Row>& rows, const std::string& caption);

}  // namespace farheap::bench
