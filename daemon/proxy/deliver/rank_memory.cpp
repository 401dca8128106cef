#include "daemon/proxy/deliver/rank_memory.hpp"

#include <algorithm>
#include <iterator>

#include "daemon/memory/gpus.hpp"

namespace farheap::daemon {

using impl::Region;

void RankMemory::attach_gpu(std::shared_ptr<GpuQueue> gpu_queue) {
  if (gpu_queue_) return;
  gpu_queue_ = std::move(gpu_queue);
  stream_ = &gpu_queue_->stream;
  atomics_ = gpu_queue_->atomics.lock();
  if (atomics_) return;
  atomics_ = std::make_shared<GpuAtomicEngine>(*stream_, pool_);
  gpu_queue_->atomics = atomics_;
}

void RankMemory::set_chunks(Region heap, std::vector<std::shared_ptr<Chunk>> chunks) {
  heaps_.at(heap == Region::gpu_heap ? 1 : 0).swap(chunks);
  if (heap != Region::gpu_heap || !atomics_) return;
  atomics_->forget_counts();
  if (busy() || !atomics_->idle()) retiring_.insert(retiring_.end(), chunks.begin(), chunks.end());
}

const std::shared_ptr<Chunk>* RankMemory::find_chunk(impl::Address address) const {
  const auto& chunks = heaps_[address.region == Region::gpu_heap ? 1 : 0];
  const auto after =
      std::upper_bound(chunks.begin(), chunks.end(), address.offset,
                       [](std::uint64_t offset, const auto& chunk) { return offset < chunk->offset(); });
  return after == chunks.begin() ? nullptr : &*std::prev(after);
}

ResolvedAddress RankMemory::resolve(impl::Address address, std::uint64_t bytes) const {
  const bool on_gpu = address.region == Region::gpu_heap;
  if (!on_gpu && address.region != Region::host_heap) return resolve_registered(address, bytes);
  const std::shared_ptr<Chunk>* chunk = find_chunk(address);
  if (chunk == nullptr || !(*chunk)->holds(address.offset, bytes)) {
    throw Failure(Code::invalid_argument, bytes, " bytes at offset ", address.offset, " are not within the ",
                  on_gpu ? "GPU" : "host", " heap of rank ", rank_, "; stay inside one allocation");
  }
  return {(*chunk)->at(address.offset), on_gpu, &(*chunk)->nic_registrations()};
}

const std::shared_ptr<Registered>* RankMemory::find_region(Region region) const {
  if (const auto own = regions_.find(region); own != regions_.end()) return &own->second;
  if (!shared_regions_) return nullptr;
  const auto shared = shared_regions_->find(region);
  return shared != shared_regions_->end() ? &shared->second : nullptr;
}

ResolvedAddress RankMemory::resolve_registered(impl::Address address, std::uint64_t bytes) const {
  const std::shared_ptr<Registered>* found = find_region(address.region);
  if (found == nullptr) {
    throw Failure(Code::invalid_argument, "rank ", rank_, " has no region ", address.region,
                  ", so its handle is stale; use a handle only until its memory is deregistered");
  }
  const Registered& memory = **found;
  if (address.offset > memory.bytes() || bytes > memory.bytes() - address.offset) {
    throw Failure(Code::invalid_argument, bytes, " bytes at offset ", address.offset, " are not within the ",
                  memory.bytes(), " bytes of region ", address.region, " of rank ", rank_);
  }
  return {memory.data() + address.offset, memory.on_gpu(), &memory.nic_registrations()};
}

std::shared_ptr<void> RankMemory::keep(impl::Address address) const {
  if (address.region > Region::gpu_heap) return *find_region(address.region);
  return *find_chunk(address);
}

RankMemory::Mark RankMemory::read(std::byte* to, const ResolvedAddress& from, std::size_t bytes) {
  if (!from.on_gpu) {
    std::memcpy(to, from.data, bytes);
    return 0;
  }
  stream_->copy(to, from.data, bytes);
  return stream_->tail();
}

RankMemory::Mark RankMemory::write(const ResolvedAddress& to, const std::byte* from, std::size_t bytes) {
  if (!to.on_gpu) {
    guard_.write_host(to.data, from, bytes);
    return 0;
  }
  guard_.check();
  stream_->write(to.data, from, bytes);
  return stream_->tail();
}

RankMemory::Mark RankMemory::scatter(std::span<const Value> values, std::uint32_t width, bool are_pinned) {
  guard_.check();
  gpu_queue_->scatterer.write(values, width, are_pinned);
  return stream_->tail();
}

bool RankMemory::scatters_at_once() const { return gpu_queue_ && gpu_queue_->scatterer.has_kernel(); }

RankMemory::Mark RankMemory::remove_region(Region region) {
  auto entry = regions_.extract(region);
  if (entry.empty() || !busy()) return 0;
  const Mark last_use = stream_->tail();
  removed_.emplace_back(last_use, std::move(entry.mapped()));
  return last_use;
}

bool RankMemory::progress(const TimeSlice& slice) {
  if (stream_ == nullptr) return false;
  const bool worked = atomics_->progress(slice);
  watch_stream();
  if (slice.is_shared()) end_of_slice_ = stream_->tail();
  if (!retiring_.empty() && !busy() && atomics_->idle()) retiring_.clear();
  std::erase_if(removed_, [this](const auto& region) { return reached(region.first); });
  return worked;
}

bool RankMemory::has_caught_up() {
  if (reached(end_of_slice_)) return true;
  watch_stream();
  return false;
}

/// Memory that RMA is using is kept by that operation. So the other regions need not wait for the RMA, which
/// may take long.
bool RankMemory::drain() {
  if (!drain_gpu()) return false;
  regions_.clear();
  removed_.clear();
  return true;
}

bool RankMemory::drain_gpu() {
  if (stream_ == nullptr) return true;
  try {
    if (!last_update_) last_update_ = atomics_->submitted();
    if (!last_copy_) atomics_->progress();
    if (!last_copy_ && atomics_->applied(*last_update_)) last_copy_ = stream_->tail();
    watch_stream();
    return last_copy_ && reached(*last_copy_);
  } catch (const Failure&) {
    return true;  // a faulted GPU touches nothing more
  }
}

void RankMemory::watch_stream() {
  stream_->flush();
  if (!busy()) return;
  const Clock::time_point now = Clock::now();
  if (now < next_health_check_) return;
  next_health_check_ = now + std::chrono::milliseconds(100);
  stream_->check_health();
}

}  // namespace farheap::daemon
