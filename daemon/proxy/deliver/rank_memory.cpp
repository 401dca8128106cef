#include "daemon/proxy/deliver/rank_memory.hpp"

#include <algorithm>
#include <iterator>

#include "daemon/memory/gpus.hpp"

namespace farheap::daemon {

using impl::Region;

void RankMemory::attach_gpu(const std::shared_ptr<GpuQueue>& gpu_queue) {
  if (!gpu_) gpu_ = gpu_queue->deliverer.lock();
  if (gpu_) return;
  gpu_ = std::make_shared<GpuDelivery>(gpu_queue, pool_);
  gpu_queue->deliverer = gpu_;
}

void RankMemory::set_chunks(Region heap, std::vector<std::shared_ptr<Chunk>> chunks) {
  heaps_.at(heap == Region::gpu_heap ? 1 : 0).swap(chunks);
  if (heap != Region::gpu_heap || !gpu_) return;
  gpu_->forget_counts();
  if (!busy()) return;
  for (std::shared_ptr<Chunk>& replaced : chunks) removed_.emplace_back(last_mark_, std::move(replaced));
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
  return {(*chunk)->at(address.offset), on_gpu, &(*chunk)->nic_registrations(), address.offset};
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

RankMemory::Mark RankMemory::submit(const ResolvedAddress& place, Access access, const std::byte* host,
                                    std::size_t bytes, Operator op, frame::Operands operands) {
  last_mark_ = gpu_->submit({.place = place.data,
                             .heap_offset = place.heap_offset,
                             .host = const_cast<std::byte*>(host),
                             .owner = &owner_,
                             .operands = operands,
                             .bytes = static_cast<std::uint32_t>(bytes),
                             .access = access,
                             .op = op});
  return last_mark_;
}

RankMemory::Mark RankMemory::read(std::byte* to, const ResolvedAddress& from, std::size_t bytes) {
  if (from.on_gpu) return submit(from, Access::read, to, bytes);
  std::memcpy(to, from.data, bytes);
  return 0;
}

RankMemory::Mark RankMemory::write(const ResolvedAddress& to, const std::byte* from, std::size_t bytes) {
  if (to.on_gpu) return submit(to, Access::write, from, bytes);
  guard().write_host(to.data, from, bytes);
  return 0;
}

RankMemory::Mark RankMemory::update_on_gpu(const ResolvedAddress& word, std::size_t bytes, Operator op,
                                           frame::Operands operands, std::byte* result) {
  return submit(word, result != nullptr ? Access::fetch : Access::atomic, result, bytes, op, operands);
}

RankMemory::Mark RankMemory::remove_region(Region region) {
  auto entry = regions_.extract(region);
  if (entry.empty() || !busy()) return 0;
  removed_.emplace_back(last_mark_, std::move(entry.mapped()));
  return last_mark_;
}

bool RankMemory::progress(const TimeSlice& slice) {
  if (!gpu_) return false;
  const bool worked = gpu_->progress();
  if (slice.is_shared()) end_of_slice_ = last_mark_;
  std::erase_if(removed_, [this](const auto& memory) { return reached(memory.first); });
  return worked;
}

bool RankMemory::has_caught_up() {
  if (reached(end_of_slice_)) return true;
  gpu_->progress();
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

/// The rank may have died while its kernel had batches, so they are not waited for.
bool RankMemory::drain_gpu() {
  collect();
  if (!busy()) return true;
  try {
    gpu_->detach_rank();
    gpu_->progress();
    return !busy();
  } catch (const Failure&) {
    return true;  // a faulted GPU touches nothing more
  }
}

}  // namespace farheap::daemon
