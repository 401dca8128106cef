// `farheap ping`: the latency and bandwidth between every two nodes, of data that is checked.
#pragma once

#include "tools/cli/commands/crossings.hpp"

namespace farheap::cli {

/// Joins the job that the process's variables name, and returns an exit code. Rank 0 prints the results, and
/// the others if `all_print`.
int ping(const Cargo& cargo, bool json, bool all_print);

}  // namespace farheap::cli
