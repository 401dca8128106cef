// Binds the GPU as late as NVSHMEM does, and from then on keeps the state of every loaded module current.
#pragma once

#include "client/compat/nvshmem/src/gpu_state.hpp"

namespace farheap::nvshmem {

/// Returns null until the GPU has been bound.
GpuState* find_gpu_state();
/// Binds the GPU if that has not happened, and uploads the state to any module that does not have it.
GpuState& gpu_state();
/// Like `gpu_state` if it is clear which GPU the program means. Otherwise it returns null.
GpuState* gpu_state_if_chosen();
/// Tells the modules where the peers' heaps are mapped, which makes their kernels faster. Call it after an
/// allocation.
void publish_peers();
/// Unbinds the GPU. A kernel that is launched afterwards stops at its first NVSHMEM call.
void drop_gpu_state();

/// Calls `upload` whenever the state for kernels changes, until the module is unregistered.
void register_module(farheap_nvshmem_upload upload);
/// Forgets a module that is being unloaded.
void unregister_module(farheap_nvshmem_upload upload);

}  // namespace farheap::nvshmem
