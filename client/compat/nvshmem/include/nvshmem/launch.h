// Launches of kernels whose blocks wait for each other. They are here and not in the library because only the
// CUDA runtime that a kernel is linked with knows it.
#pragma once

#include <cuda_runtime.h>

#include "library.h"

namespace farheap::nvshmem {

inline int launch_status(const char* call, cudaError_t error) {
  if (error == cudaSuccess) return NVSHMEMX_SUCCESS;
  cudaGetLastError();
  farheap_nvshmem_log(call, cudaGetErrorString(error));
  return NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED;
}

}  // namespace farheap::nvshmem

inline int nvshmemx_collective_launch_query_gridsize(const void* kernel, dim3 threads, void** /*arguments*/,
                                                     size_t shared_bytes, int* blocks) {
  int gpu = 0;
  int multiprocessors = 0;
  int blocks_each = 0;
  cudaError_t error = cudaGetDevice(&gpu);
  if (error == cudaSuccess)
    error = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu);
  if (error == cudaSuccess) {
    error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks_each, kernel, static_cast<int>(threads.x * threads.y * threads.z), shared_bytes);
  }
  *blocks = multiprocessors * blocks_each;
  return farheap::nvshmem::launch_status(__func__, error);
}

/// A grid of no blocks is as many as fit.
inline int nvshmemx_collective_launch(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                                      size_t shared_bytes, cudaStream_t stream) {
  farheap_nvshmem_job(__func__, true);
  if (blocks.x == 0) {
    int most = 0;
    const int status =
        nvshmemx_collective_launch_query_gridsize(kernel, threads, arguments, shared_bytes, &most);
    if (status != NVSHMEMX_SUCCESS) return status;
    blocks = dim3(most);
  }
  return farheap::nvshmem::launch_status(
      __func__, cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments, shared_bytes, stream));
}
