#include "client/src/endpoint/local_memory.hpp"

#include <algorithm>

namespace farheap::client {

void LocalBuffer::copy_from(const LocalBuffer& source) const {
  if (source.bytes == 0) return;
  const HostCaller caller(-1, gpu != nullptr ? gpu : source.gpu, source.gpu != nullptr);
  caller.copy_out(data, gpu != nullptr ? impl::Region::gpu_heap : impl::Region::host_heap, source.data,
                  source.bytes);
}

void Parts::add(const LocalBuffer& part) {
  ends_.push_back(bytes() + part.bytes);
  parts_.push_back(part);
}

LocalBuffer Parts::at(std::uint64_t offset, std::uint64_t most) const {
  const auto end = std::ranges::upper_bound(ends_, offset);
  const LocalBuffer& part = parts_.at(end - ends_.begin());
  return part.slice(part.bytes - (*end - offset), std::min(most, *end - offset));
}

GpuContext& LocalMemory::gpu(const void* memory) {
  const std::scoped_lock lock(mutex_);
  if (!gpu_) {
    auto device =
        std::make_unique<cuda::Gpu>(memory != nullptr ? cuda::Gpu::holding(memory) : cuda::Gpu::current());
    const cuda::RelaxedCaptureScope relaxed_capture;
    gpu_ = std::make_unique<GpuContext>(std::move(device));
  }
  return *gpu_;
}

GpuContext& LocalMemory::gpu_near(const std::string& uuid) {
  const std::scoped_lock lock(mutex_);
  if (gpu_ || !cuda::Gpu::chosen_bus_id().empty()) return gpu();
  const std::optional<cuda::Ordinal> ordinal = cuda::Gpu::find(uuid);
  if (!ordinal) return gpu();
  const cuda::Gpu near(*ordinal);
  const cuda::Current current(near);
  return gpu();
}

void LocalMemory::add_export(const LocalBuffer& memory) {
  const std::scoped_lock lock(mutex_);
  exports_by_region_[memory.exported.region] = exports_.emplace(memory.data, memory);
}

void LocalMemory::remove_export(impl::Region region) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = exports_by_region_.extract(region)) exports_.erase(entry.mapped());
}

LocalBuffer LocalMemory::refreshed(LocalBuffer local) {
  if (!local.is_exported()) return local;
  const std::scoped_lock lock(mutex_);
  if (!exports_by_region_.contains(local.exported.region)) local.exported = {};
  return local;
}

LocalBuffer LocalMemory::describe(void* pointer, std::uint64_t bytes) {
  constexpr std::uint64_t kLongest = std::uint64_t{1} << 47U;
  LocalBuffer local = LocalBuffer::on_host(pointer, bytes);
  if (bytes == 0) return local;
  if (pointer == nullptr || bytes > kLongest)
    throw Failure(Code::invalid_argument, "the local buffer of ", bytes,
                  pointer == nullptr ? " bytes is null" : " bytes is too long");
  const std::scoped_lock lock(mutex_);
  if (const auto after = exports_.upper_bound(local.data); after != exports_.begin()) {
    const LocalBuffer& whole = std::prev(after)->second;
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(whole.data);
    if (offset < whole.bytes && bytes <= whole.bytes - offset) return whole.slice(offset, bytes);
  }
  if (cuda::is_device_memory(pointer)) local.gpu = &gpu(pointer);
  return local;
}

}  // namespace farheap::client
