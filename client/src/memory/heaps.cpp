#include "client/src/memory/heaps.hpp"

#include <algorithm>

namespace farheap::client {
namespace {

using impl::Region;

unsigned char* plain(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

}  // namespace

Heaps::Heaps(const Identity& identity, const std::vector<int>& local_ranks, const wire::Joined& joined,
             impl::Ring* ring)
    : local_ranks_(identity.size), peers_(identity.size) {
  for (const int rank : local_ranks) {
    local_ranks_.at(rank) = std::make_unique<LocalRank>(joined.max_heap());
    local_ranks_[rank]->host =
        Mapping::reserve(joined.max_heap(), rank == identity.rank ? kMaxAlignment : kChunkStep);
    peers_[rank].heaps[0] = plain(local_ranks_[rank]->host.data());
  }
  host_only_ = {{.rank = identity.rank,
                 .size = identity.size,
                 .heaps = {peers_[identity.rank].heaps[0], nullptr},
                 .heap_limits = {joined.max_heap(), 0},
                 .peers = peers_.data(),
                 .ring = ring,
                 .producer = &producer_,
                 .status = &ring->status,
                 .world = nullptr,
                 .timeout_ns = identity.timeout_ns,
                 .job_tag = joined.job_tag()},
                identity.hooks};
  if (!identity.checks) return;
  live_ = std::make_unique<LiveAllocations>();
  live_for_kernels_ = std::make_unique<LiveAllocations>();
}

std::unique_ptr<cuda::Reservation> Heaps::reserve_gpu_heap(const cuda::Gpu& gpu) const {
  return std::make_unique<cuda::Reservation>(gpu, host_only_.heap_limits[0], kMaxAlignment);
}

void Heaps::set_gpu_heap(int rank, std::unique_ptr<cuda::Reservation> heap, bool native_atomics) {
  peers_[rank].native_atomics = native_atomics ? impl::NativeAtomics::possible : impl::NativeAtomics::none;
  peers_[rank].heaps[1] = plain(heap->data());
  local_ranks_[rank]->gpu = std::move(heap);
}

/// Operations take a heap as mapped in whole or not at all, so its first chunk decides for good.
std::optional<Failure> Heaps::map_gpu_chunk(int rank, std::uint64_t offset, std::uint64_t bytes,
                                            const Descriptor& memory, bool native_atomics) {
  LocalRank& owner = *local_ranks_[rank];
  if (owner.gpu) {
    owner.gpu->place(offset, memory, bytes);
    has_gpu_chunks_ = true;
    return std::nullopt;
  }
  if (!memory) owner.is_gpu_proxied = true;
  if (owner.is_gpu_proxied) return std::nullopt;

  std::unique_ptr<cuda::Reservation> heap = reserve_gpu_heap(gpu()->gpu());
  try {
    heap->place(offset, memory, bytes);
  } catch (const Failure& failure) {
    if (failure.code() != Code::unavailable) throw;
    gpu()->check_health();
    owner.is_gpu_proxied = true;
    return failure;
  }
  set_gpu_heap(rank, std::move(heap), native_atomics);
  gpu()->update_peer(rank, peers_[rank]);
  return std::nullopt;
}

std::optional<Failure> Heaps::map_chunk(int rank, impl::Address start, std::uint64_t bytes,
                                        const Descriptor& memory, bool native_atomics) {
  const auto is_in_the_way = [&](const RetiredChunk& old) {
    return old.start.region == start.region && old.start.offset < start.offset + bytes &&
           start.offset < old.start.offset + old.bytes;
  };
  if (std::ranges::any_of(retired_, is_in_the_way)) unmap_retired();
  LocalRank& owner = *local_ranks_.at(rank);
  std::optional<Failure> refusal;
  if (start.region == Region::host_heap) {
    owner.host.place(start.offset, memory, bytes);
    owner.host_chunks[start.offset] = bytes;
    if (gpu() != nullptr)
      owner.pins.try_emplace(start.offset, gpu()->gpu(), owner.host.data() + start.offset, bytes);
  } else {
    refusal = map_gpu_chunk(rank, start.offset, bytes, memory, native_atomics);
  }
  owner.bounds.at(impl::heap_index(start.region)).add(start.offset, bytes);
  return refusal;
}

void Heaps::retire_chunk(impl::Address start, std::uint64_t bytes) {
  if (!holds(start, bytes, host_only_.rank)) return;  // it is of a team without this rank
  for (const auto& owner : local_ranks_) {
    if (owner) owner->bounds.at(impl::heap_index(start.region)).remove(start.offset);
  }
  retired_.push_back({start, bytes});
}

void Heaps::unmap_retired() {
  for (const RetiredChunk& chunk : std::exchange(retired_, {})) unmap(chunk);
}

void Heaps::unmap(const RetiredChunk& chunk) {
  const auto [start, bytes] = chunk;
  for (const auto& owner : local_ranks_) {
    if (!owner) continue;
    if (start.region == Region::gpu_heap && owner->gpu) owner->gpu->vacate(start.offset);
    if (start.region == Region::host_heap && owner->host_chunks.erase(start.offset) > 0) {
      owner->pins.erase(start.offset);
      owner->host.vacate(start.offset, bytes);
    }
  }
}

void Heaps::bind_gpu(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring,
                     DeliveryThread::OnFault on_fault) {
  gpu_context_ = std::make_unique<GpuContext>(std::move(gpu), ring);
  gpu_context_->load_kernels();
  const cuda::Gpu& device = gpu_context_->gpu();
  status_pin_ = std::make_unique<cuda::Pin>(device, host_only_.ring, sizeof(impl::Ring));
  for (const auto& owner : local_ranks_) {
    if (!owner) continue;
    for (const auto& [offset, bytes] : owner->host_chunks)
      owner->pins.try_emplace(offset, device, owner->host.data() + offset, bytes);
  }
  set_gpu_heap(host_only_.rank, reserve_gpu_heap(device), true);

  with_gpu_ = host_only_;
  with_gpu_.heaps[1] = peers_[host_only_.rank].heaps[1];
  with_gpu_.heap_limits[1] = host_only_.heap_limits[0];
  if (live_for_kernels_) {
    with_gpu_.live = &live_for_kernels_->list();
    live_pin_ = std::make_unique<cuda::Pin>(device, with_gpu_.live, sizeof(impl::LiveList));
  }
  gpu_context_->install_context(with_gpu_);
  delivery_ = std::make_unique<DeliveryThread>(*gpu_context_, ring, with_gpu_.heaps[1], with_gpu_.status,
                                               std::move(on_fault));
  if (gpu_context_->is_under_mps()) delivery_->pause_until_kernels();
  bound_.store(gpu_context_.get(), std::memory_order_release);
  context_.store(&with_gpu_, std::memory_order_release);
}

}  // namespace farheap::client
