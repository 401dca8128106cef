#include "client/src/endpoint/region_memory.hpp"

#include <sys/mman.h>

#include "proto/limits.hpp"

namespace farheap::client {

RegionMemory::RegionMemory(const Descriptor& memory, std::uint64_t bytes, GpuContext* gpu)
    : whole_{nullptr, bytes, gpu} {
  if (gpu == nullptr) {
    on_host_ = Mapping::shared(memory, bytes);
    share_with_children();
  } else {
    const std::uint64_t mapped = round_up(bytes, kChunkStep);
    on_gpu_.emplace(gpu->gpu(), mapped);
    on_gpu_->place(0, memory, mapped);
  }
  whole_.data = on_gpu_ ? on_gpu_->data() : on_host_.data();
}

RegionMemory::~RegionMemory() {
  if (whole_.gpu != nullptr) whole_.gpu->gpu().wait_idle();
}

void RegionMemory::share_with_children() const {
  if (madvise(on_host_.data(), on_host_.size(), MADV_DOFORK) != 0)
    throw_errno("let forked children map a region");
}

std::unique_ptr<RegionMemory> RegionMemory::make(std::uint64_t bytes, GpuContext* gpu, Shared& shared) {
  const std::uint64_t taken = gpu != nullptr ? round_up(bytes, kChunkStep) : bytes;
  Descriptor memory = gpu != nullptr ? cuda::create_shareable_memory(gpu->gpu(), taken)
                                     : create_sealed_memory("farheap-region", taken);
  auto made = std::make_unique<RegionMemory>(memory, bytes, gpu);
  if (gpu != nullptr) {
    gpu->zero(made->whole().data, taken);
    shared.memory.mutable_gpu_pieces();
  } else {
    shared.memory.mutable_host_file();
  }
  shared.pieces.emplace_back(std::move(memory), taken);
  return made;
}

}  // namespace farheap::client
