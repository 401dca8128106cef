// `farheap top`: a live view of a daemon's jobs, NICs and peers.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::cli {

/// Runs until it is closed. Where standard output is no terminal, it prints one interval's view instead.
void show_top(const std::string& socket, Duration interval);

}  // namespace farheap::cli
