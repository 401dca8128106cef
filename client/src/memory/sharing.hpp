// Finds out what kind of memory a pointer is into, and what the daemon needs to map it too.
#pragma once

#include <vector>

#include "common/cuda/gpu.hpp"
#include "common/descriptor.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

struct Shared {
  wire::Register memory;
  std::vector<std::pair<Descriptor, std::uint64_t>> pieces;  // to be offered, with their sizes
};

Shared share_host_memory(const void* pointer, std::uint64_t bytes);
Shared share_gpu_memory(const cuda::Gpu& gpu, void* own, std::uint64_t bytes);
[[noreturn]] void refuse_to_share(const std::string& why);

}  // namespace farheap::client
