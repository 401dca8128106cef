// `farheap ping`: the latency and bandwidth between every two nodes, of data that is checked.
#pragma once

#include "tools/cli/commands/pair_transfers.hpp"

namespace farheap::cli {

/// Joins the job that the process's variables name, and returns an exit code. Rank 0 prints the results, and
/// the others if `all_print`.
int ping(const Payload& payload, bool json, bool all_print);

}  // namespace farheap::cli
