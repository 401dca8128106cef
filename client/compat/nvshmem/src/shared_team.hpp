// NVSHMEM_TEAM_SHARED, for all of whose PEs `nvshmem_ptr` must give a pointer. It starts as the node, and
// shrinks once the PEs have their GPUs. Both functions are collective over the node.
#pragma once

namespace farheap::nvshmem {

/// Call it when the team has been defined. It shrinks the team if all its PEs have bound a GPU.
void start_shared_team();
/// Shrinks the team, unless that has been done. All its PEs must have bound a GPU.
void shrink_shared_team();

}  // namespace farheap::nvshmem
