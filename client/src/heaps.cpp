#include "client/src/heaps.hpp"

#include <cstring>

namespace farheap::client {
namespace {

using impl::Region;

unsigned char* plain(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

/// The start of a kernel's table in GPU memory. The peers follow it.
struct KernelTable {
  impl::Table table;
  impl::Cursor cursor;
};

void pin(GpuSide& side, void* data, std::size_t bytes) {
  side.pins.try_emplace(data, *side.gpu, data, bytes);
}

}  // namespace

Heaps::Heaps(const Identity& identity, const std::vector<int>& near, std::uint64_t max_heap, impl::Ring* ring)
    : max_heap_(max_heap) {
  auto& [table, peers] = host_only_;
  peers.resize(2 * static_cast<std::size_t>(identity.size));
  for (const int rank : near) {
    host_windows_[rank] = Mapping::reserve(max_heap, kChunkStep);
    peers.at(2 * static_cast<std::size_t>(rank)) = plain(host_windows_[rank].data());
  }
  table = {.rank = identity.rank,
           .size = identity.size,
           .heaps = {plain(host_windows_.at(identity.rank).data()), nullptr},
           .heap_limits = {max_heap, 0},
           .peers = peers.data(),
           .ring = ring,
           .cursor = &cursor_,
           .status = &ring->status,
           .world = nullptr,
           .timeout_ns = identity.timeout_ns};
}

void Heaps::map_chunk(int rank, impl::Address start, std::uint64_t bytes, const Descriptor& memory) {
  if (start.region == Region::gpu_heap) {
    gpu()->windows.at(rank).place(start.offset, memory, bytes);
  } else {
    Mapping& window = host_windows_.at(rank);
    window.place(start.offset, memory, bytes);
    host_chunks_[window.data() + start.offset] = bytes;
    if (GpuSide* side = gpu()) pin(*side, window.data() + start.offset, bytes);
  }
  if (rank == table().rank) bounds_.at(impl::heap_index(start.region)).add(start.offset, bytes);
}

void Heaps::unmap_chunk(impl::Address start, std::uint64_t bytes) {
  bounds_.at(impl::heap_index(start.region)).remove(start.offset);
  if (start.region == Region::gpu_heap) {
    for (auto& [rank, window] : gpu()->windows) window.vacate(start.offset);
    return;
  }
  for (auto& [rank, window] : host_windows_) {
    if (GpuSide* side = gpu()) side->pins.erase(window.data() + start.offset);
    host_chunks_.erase(window.data() + start.offset);
    window.vacate(start.offset, bytes);
  }
}

void Heaps::bind_gpu(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring) {
  auto side = std::make_unique<GpuSide>(std::move(gpu));
  side->ring = Mapping::shared(ring, sizeof(impl::Ring));
  pin(*side, side->ring.data(), sizeof(impl::Ring));
  pin(*side, host_only_.table.ring, sizeof(impl::Ring));
  for (const auto& [data, bytes] : host_chunks_) pin(*side, data, bytes);

  with_gpu_ = host_only_;
  auto& [table, peers] = with_gpu_;
  for (const auto& [rank, unused] : host_windows_) {
    const cuda::Reservation& window = side->windows.try_emplace(rank, *side->gpu, max_heap_).first->second;
    peers.at(2 * static_cast<std::size_t>(rank) + 1) = plain(window.data());
  }
  table.peers = peers.data();
  table.heaps[1] = plain(side->windows.at(table.rank).data());
  table.heap_limits[1] = max_heap_;
  upload_kernel_table(*side);

  gpu_side_ = std::move(side);
  bound_.store(gpu_side_.get(), std::memory_order_release);
  table_.store(&table, std::memory_order_release);
}

void Heaps::upload_kernel_table(GpuSide& side) const {
  const std::size_t peer_bytes = with_gpu_.peers.size() * sizeof(void*);
  side.kernel_table = std::make_unique<cuda::PrivateMemory>(*side.gpu, sizeof(KernelTable) + peer_bytes);
  std::byte* device = side.kernel_table->data();

  KernelTable image{with_gpu_.table, {}};
  image.table.ring = reinterpret_cast<impl::Ring*>(side.ring.data());
  image.table.cursor = reinterpret_cast<impl::Cursor*>(device + offsetof(KernelTable, cursor));
  image.table.peers = reinterpret_cast<unsigned char* const*>(device + sizeof image);
  side.stream.write(device, &image, sizeof image);
  side.stream.write(device + sizeof image, with_gpu_.peers.data(), peer_bytes);
  side.stream.synchronize();
}

}  // namespace farheap::client
