// The heaps of this node's ranks as this process maps them, and the context through which host threads find
// them.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "client/src/bootstrap/identity.hpp"
#include "client/src/gpu/delivery_thread.hpp"
#include "client/src/gpu/gpu_context.hpp"
#include "client/src/memory/chunk_bounds.hpp"
#include "client/src/memory/live_allocations.hpp"
#include "client/src/rma/host_caller.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

/// Only one thread at a time may change it. Any thread may call `context`, `gpu` and `holds` meanwhile.
class Heaps {
 public:
  /// Reserves addresses for the host heaps of `local_ranks`, the ranks of this node. `ring` must outlive the
  /// heaps.
  Heaps(const Identity& identity, const std::vector<int>& local_ranks, const wire::Joined& joined,
        impl::Ring* ring);

  /// Maps a new chunk of `rank`'s heap. `memory` is empty if that chunk can be reached only through the
  /// proxy. If the driver refuses to map another rank's GPU heap, as it does in a container that lacks that
  /// GPU, this returns the reason, and the heap is reached through the proxy too.
  std::optional<Failure> map_chunk(int rank, impl::Address start, std::uint64_t bytes,
                                   const Descriptor& memory, bool native_atomics);
  /// Makes operations reject the chunk. It stays mapped until `unmap_retired`, or until a new chunk needs its
  /// addresses.
  void retire_chunk(impl::Address start, std::uint64_t bytes);
  bool has_retired() const { return !retired_.empty(); }
  /// Unmaps the retired chunks. That can wait for running kernels.
  void unmap_retired();
  /// Adds the world team to the context. Call it before other threads use the context.
  void set_world(const impl::TeamTable* world) { host_only_.world = world; }
  /// Makes the heaps and `ring`, the kernels' ring, accessible to `gpu`. Afterwards `context` includes the
  /// GPU heap.
  void bind_gpu(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring, DeliveryThread::OnFault on_fault);

  /// Returns the context for host threads. The acquire pairs with the release in `bind_gpu`.
  const impl::JobContext& context() const { return *context_.load(std::memory_order_acquire); }
  /// Returns null until a GPU is bound. The acquire pairs with the release in `bind_gpu`.
  GpuContext* gpu() const { return bound_.load(std::memory_order_acquire); }
  /// Returns null until a GPU is bound.
  DeliveryThread* delivery() const { return gpu() != nullptr ? delivery_.get() : nullptr; }
  /// Whether `rank` is on this node, and has memory behind all the bytes.
  bool holds(impl::Address start, std::uint64_t bytes, int rank) const {
    return start.region != impl::Region::none && local_ranks_[rank] &&
           local_ranks_[rank]->bounds[impl::heap_index(start.region)].holds(start.offset, bytes);
  }
  /// Whether the rank has ever had memory in its GPU heap.
  bool has_gpu_chunks() const { return has_gpu_chunks_; }
  /// The allocations that host threads may use. It is null outside the checking mode.
  LiveAllocations* live() const { return live_.get(); }
  /// The same for kernels. A released allocation stays in this list until the kernels that were launched
  /// before the release have finished.
  LiveAllocations* live_for_kernels() const { return live_for_kernels_.get(); }

 private:
  struct LocalRank {
    explicit LocalRank(std::uint64_t max_heap) : bounds{ChunkBounds(max_heap), ChunkBounds(max_heap)} {}

    Mapping host;
    std::unique_ptr<cuda::Reservation> gpu;  // once it has shared a chunk with us
    bool is_gpu_proxied = false;
    std::array<ChunkBounds, 2> bounds;
    std::map<std::uint64_t, std::uint64_t> host_chunks;  // offset to size
    std::map<std::uint64_t, cuda::Pin> pins;             // by offset
  };

  struct RetiredChunk {
    impl::Address start;
    std::uint64_t bytes;
  };

  void unmap(const RetiredChunk& chunk);
  std::unique_ptr<cuda::Reservation> reserve_gpu_heap(const cuda::Gpu& gpu) const;
  void set_gpu_heap(int rank, std::unique_ptr<cuda::Reservation> heap, bool native_atomics);
  std::optional<Failure> map_gpu_chunk(int rank, std::uint64_t offset, std::uint64_t bytes,
                                       const Descriptor& memory, bool native_atomics);

  std::unique_ptr<LiveAllocations> live_;
  std::unique_ptr<LiveAllocations> live_for_kernels_;
  std::unique_ptr<GpuContext> gpu_context_;
  std::unique_ptr<cuda::Pin> live_pin_;
  std::unique_ptr<cuda::Pin> status_pin_;
  std::vector<std::unique_ptr<LocalRank>> local_ranks_;  // by rank; null for other nodes'
  std::vector<impl::Peer> peers_;
  std::vector<RetiredChunk> retired_;
  impl::ProducerState producer_{};
  // A context never changes while it is in use, so binding a GPU switches to a second context.
  HostContext host_only_{};
  HostContext with_gpu_{};
  std::atomic<const impl::JobContext*> context_ = &host_only_;
  std::atomic<bool> has_gpu_chunks_ = false;
  std::atomic<GpuContext*> bound_ = nullptr;
  std::unique_ptr<DeliveryThread> delivery_;  // last, because its kernel uses the GPU heap
};

}  // namespace farheap::client
