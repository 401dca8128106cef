// `farheap top`: a live view of a daemon's jobs, NICs and peers.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::cli {

/// Shows the view until the user quits. If standard output is not a terminal, it prints the view of one
/// interval and returns.
void show_top(const std::string& socket, Duration interval);

}  // namespace farheap::cli
