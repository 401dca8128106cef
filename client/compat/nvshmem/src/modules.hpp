// Binds the GPU as late as NVSHMEM does, and from then on keeps the state of every loaded module current.
#pragma once

#include "client/compat/nvshmem/src/gpu_state.hpp"

namespace farheap::nvshmem {

/// Null until the GPU is bound.
GpuState* find_gpu_state();
/// Binds the GPU if need be, and catches up with modules that could not be told when they were loaded.
GpuState& gpu_state();
/// The same if it is clear which GPU the program means, and else null.
GpuState* gpu_state_if_chosen();
/// Kernels that are launched after this stop at their first call.
void drop_gpu_state();

void register_module(farheap_nvshmem_upload upload);
void unregister_module(farheap_nvshmem_upload upload);

}  // namespace farheap::nvshmem
