// Runs a collective from inside a kernel.
#pragma once

#include "farheap/farheap.hpp"

namespace farheap::testing {

/// `threads` is 1 for a thread, 32 for a warp, or more for a block. It reduces only `int32` and `bfloat16`.
void run_in_kernel(const Team& team, const farheap_collective& call, int threads);
void run_on_a_stream(const Team& team, const farheap_collective& call);

}  // namespace farheap::testing
