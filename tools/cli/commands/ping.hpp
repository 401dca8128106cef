// `farheap ping`: measures the latency and bandwidth between every two nodes, and verifies the data.
#pragma once

#include "tools/cli/commands/pair_transfers.hpp"

namespace farheap::cli {

/// Joins the job that the environment names, runs the test and returns an exit code. Rank 0 prints the
/// results. With `all_print`, every rank does.
int ping(const Payload& payload, bool json, bool all_print);

}  // namespace farheap::cli
