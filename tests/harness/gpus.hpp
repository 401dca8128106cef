// Spreads the ranks of tests over all the machine's GPUs.
#pragma once

namespace farheap::testing {

/// Returns how many GPUs there are. The first call comes when the first test starts, before it forks any
/// process.
int gpu_count();

/// Reorders the GPUs that this process sees, so that its first is the machine's GPU `rank` modulo their
/// number. Threads and kernels that choose no GPU then use that one. Call it before the process starts CUDA.
void put_gpu_of_rank_first(int rank);

}  // namespace farheap::testing
