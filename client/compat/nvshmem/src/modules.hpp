// Binds the GPU as late as NVSHMEM does, and from then on keeps the state of every loaded module current.
#pragma once

#include "client/compat/nvshmem/src/gpu_part.hpp"

namespace farheap::nvshmem {

/// Null until the GPU is bound.
GpuPart* find_gpu_part();
/// Binds the GPU if need be, and catches up with modules that could not be told when they were loaded.
GpuPart& gpu_part();
/// The same if it is clear which GPU the program means, and else null.
GpuPart* gpu_part_if_chosen();
/// Kernels that are launched after this stop at their first call.
void drop_gpu_part();

void enrol(farheap_nvshmem_upload upload);
void withdraw(farheap_nvshmem_upload upload);

}  // namespace farheap::nvshmem
