// Finds out what kind of memory a pointer refers to, and what the daemon needs in order to map it too.
#pragma once

#include <vector>

#include "common/cuda/gpu.hpp"
#include "common/descriptor.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

/// The request that registers some memory, and the descriptors that must be sent before it.
struct Shared {
  wire::Register memory;
  std::vector<std::pair<Descriptor, std::uint64_t>> pieces;  // to be offered, with their sizes
};

/// Describes a shared, writable mapping of a file that the process has open. It throws for any other memory.
Shared share_host_memory(const void* pointer, std::uint64_t bytes);
/// Describes memory of `gpu` from `cudaMalloc` or `cuMemCreate`. It throws for any other memory.
Shared share_gpu_memory(const cuda::Gpu& gpu, void* own, std::uint64_t bytes);
/// Throws the error for memory that cannot be registered. `why` completes "cannot register the memory: ...".
[[noreturn]] void refuse_to_share(const std::string& why);

}  // namespace farheap::client
