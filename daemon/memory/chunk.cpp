#include "daemon/memory/chunk.hpp"

#include <sys/sysinfo.h>

#include <cstring>

#include "daemon/memory/gpus.hpp"

namespace farheap::daemon {
namespace {

/// Host pages are taken when first touched, so the kernel would accept a size that it can never provide.
void check_fits_in_host(std::uint64_t bytes) {
  struct sysinfo host {};
  if (sysinfo(&host) != 0) return;
  const std::uint64_t total = (host.totalram + host.totalswap) * host.mem_unit;
  if (bytes > total) {
    throw Failure(Code::exhausted, "the host has ", format_size(total), " of memory and ", format_size(bytes),
                  " are needed; allocate less");
  }
}

}  // namespace

Chunk::Chunk(std::uint64_t offset, std::uint64_t bytes, std::shared_ptr<OpenGpu> gpu)
    : offset_(offset), bytes_(bytes), gpu_(std::move(gpu)) {
  if (gpu_) {
    descriptor_ = cuda::create_shareable_memory(gpu_->device, bytes);
    cuda::Reservation& view = gpu_view_.emplace(gpu_->device, bytes);
    view.place(0, descriptor_, bytes);
    data_ = view.data();
    zero(offset, bytes);
  } else {
    check_fits_in_host(bytes);
    descriptor_ = create_sealed_memory("farheap-heap", bytes);
    host_view_ = Mapping::shared(descriptor_, bytes);
    data_ = host_view_.data();
  }
}

void Chunk::zero(std::uint64_t offset, std::uint64_t bytes) {
  if (gpu_) {
    gpu_->zeroing.zero(at(offset), bytes);
    gpu_->zeroing.synchronize();
  } else {
    std::memset(at(offset), 0, bytes);  // punching a hole would detach the pages that a GPU has pinned
  }
}

}  // namespace farheap::daemon
