/// @file
/// Launches a kernel whose blocks must all run at once, because they wait for each other or for blocks of
/// other ranks.
#pragma once

#include <string>

#include "farheap/error.hpp"
#include "farheap/types.hpp"

namespace farheap {

/// The configuration of a launch, as between CUDA's triple angle brackets.
struct LaunchShape {
  dim3 blocks;                    ///< The grid. `dim3(0)` means as many blocks as run at once.
  dim3 threads;                   ///< The threads of each block.
  std::size_t shared_bytes = 0;   ///< The dynamic shared memory of each block.
  cudaStream_t stream = nullptr;  ///< The stream to launch on.
};

namespace impl {

/// Throws unless `error` is `cudaSuccess`.
inline void check_launch(cudaError_t error) {
  if (error != cudaSuccess)
    throw Error(FARHEAP_UNAVAILABLE, std::string("cannot launch: ") + cudaGetErrorString(error));
}

}  // namespace impl

/// Returns how many blocks of this kernel the current GPU can run at once.
template <class... Parameters>
unsigned resident_blocks(void (*kernel)(Parameters...), dim3 threads, std::size_t shared_bytes = 0) {
  int gpu = 0;
  int multiprocessors = 0;
  int blocks_each = 0;
  impl::check_launch(cudaGetDevice(&gpu));
  impl::check_launch(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, gpu));
  impl::check_launch(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      &blocks_each, kernel, threads.x * threads.y * threads.z, shared_bytes));
  return multiprocessors * blocks_each;
}

/// Launches `kernel` so that all its blocks run at once. It throws if the grid does not fit, where a plain
/// launch could hang. The kernel may use `this_grid().sync()`.
template <class... Parameters>
void launch_cooperative(void (*kernel)(Parameters...), LaunchShape shape,
                        impl::Exactly<Parameters>... arguments) {
  const unsigned most = resident_blocks(kernel, shape.threads, shape.shared_bytes);
  if (shape.blocks.x == 0) shape.blocks = most;
  const std::uint64_t blocks = std::uint64_t{shape.blocks.x} * shape.blocks.y * shape.blocks.z;
  if (blocks > most || most == 0) {
    throw Error(FARHEAP_INVALID_ARGUMENT,
                "the GPU runs " + std::to_string(most) + " blocks of this kernel at once, and " +
                    std::to_string(blocks) + " are wanted; use fewer or smaller blocks");
  }
  void* pointers[] = {&arguments..., nullptr};
  impl::check_launch(cudaLaunchCooperativeKernel(kernel, shape.blocks, shape.threads, pointers,
                                                 shape.shared_bytes, shape.stream));
}

}  // namespace farheap
