// The heaps of this node's ranks as this process maps them, and the table through which host threads find
// them. One thread at a time changes it; `context`, `gpu` and `holds` are safe at any time.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "client/src/bootstrap/identity.hpp"
#include "client/src/gpu/gpu_context.hpp"
#include "client/src/memory/chunk_bounds.hpp"
#include "client/src/memory/live_allocations.hpp"
#include "client/src/rma/host_caller.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

class Heaps {
 public:
  /// `local_ranks` lists the ranks of this node. `ring` outlives the heaps.
  Heaps(const Identity& identity, const std::vector<int>& local_ranks, const wire::Joined& joined,
        impl::Ring* ring);

  /// `memory` is empty if the path to it is proxied.
  void map_chunk(int rank, impl::Address start, std::uint64_t bytes, const Descriptor& memory,
                 bool native_atomics);
  /// The chunk stays mapped until `unmap_retired`, or until a new chunk needs its addresses.
  void retire_chunk(impl::Address start, std::uint64_t bytes);
  bool has_retired() const { return !retired_.empty(); }
  void unmap_retired();
  /// Call it before other threads use the table.
  void set_world(const impl::TeamTable* world) { host_only_.world = world; }
  void bind_gpu(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring);

  // The acquires pair with the releases in `bind_gpu`.
  const impl::JobContext& context() const { return *context_.load(std::memory_order_acquire); }
  GpuContext* gpu() const { return bound_.load(std::memory_order_acquire); }
  /// Whether `rank` is on this node, and has memory behind all the bytes.
  bool holds(impl::Address start, std::uint64_t bytes, int rank) const {
    return start.region != impl::Region::none && local_ranks_[rank] &&
           local_ranks_[rank]->bounds[impl::heap_index(start.region)].holds(start.offset, bytes);
  }
  /// These are null outside the checking mode. An allocation stays live for kernels after its release, until
  /// those that came before have finished.
  LiveAllocations* live() const { return live_.get(); }
  LiveAllocations* live_for_kernels() const { return live_for_kernels_.get(); }

 private:
  struct LocalRank {
    explicit LocalRank(std::uint64_t max_heap) : bounds{ChunkBounds(max_heap), ChunkBounds(2 * max_heap)} {}

    Mapping host;
    std::unique_ptr<cuda::Reservation> gpu;  // once it has shared a chunk with us
    std::array<ChunkBounds, 2> bounds;
    std::map<std::uint64_t, std::uint64_t> host_chunks;  // offset to size
    std::map<std::uint64_t, cuda::Pin> pins;             // by offset
  };

  struct RetiredChunk {
    impl::Address start;
    std::uint64_t bytes;
  };

  void unmap(const RetiredChunk& chunk);
  void reserve_gpu_heap(int rank, const cuda::Gpu& gpu, bool native_atomics);

  std::unique_ptr<LiveAllocations> live_;
  std::unique_ptr<LiveAllocations> live_for_kernels_;
  std::unique_ptr<GpuContext> gpu_context_;
  std::unique_ptr<cuda::Pin> live_pin_;
  std::unique_ptr<cuda::Pin> status_pin_;
  std::vector<std::unique_ptr<LocalRank>> local_ranks_;  // by rank; null for other nodes'
  std::vector<impl::Peer> peers_;
  std::vector<RetiredChunk> retired_;
  impl::ProducerState producer_{};
  // A table never changes while it is in use, so binding a GPU switches to a second one.
  HostContext host_only_{};
  HostContext with_gpu_{};
  std::atomic<const impl::JobContext*> context_ = &host_only_;
  std::atomic<GpuContext*> bound_ = nullptr;
};

}  // namespace farheap::client
