// The heaps of this node's ranks as this process maps them, and the tables through which operations find
// them. One thread at a time changes it; `table` and `holds` are safe at any time.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "client/src/chunk_bounds.hpp"
#include "client/src/identity.hpp"
#include "common/cuda/copy_stream.hpp"
#include "farheap/impl/table.hpp"

namespace farheap::client {

/// What a rank has once it has bound a GPU.
struct GpuSide {
  explicit GpuSide(std::unique_ptr<cuda::Gpu> device) : gpu(std::move(device)), stream(*gpu) {}

  std::unique_ptr<cuda::Gpu> gpu;
  std::mutex stream_mutex;
  cuda::CopyStream stream;  ///< for the copies of host threads
  Mapping ring;
  std::map<const void*, cuda::Pin> pins;
  std::map<int, cuda::Reservation> windows;  ///< by rank
  std::unique_ptr<cuda::PrivateMemory> kernel_table;
};

class Heaps {
 public:
  /// `near` lists the ranks of this node. `ring` outlives the heaps.
  Heaps(const Identity& identity, const std::vector<int>& near, std::uint64_t max_heap, impl::Ring* ring);

  void map_chunk(int rank, impl::Address start, std::uint64_t bytes, const Descriptor& memory);
  void unmap_chunk(impl::Address start, std::uint64_t bytes);
  /// Call it before other threads use the table.
  void set_meeting(impl::Meeting* world) { host_only_.table.world = world; }
  void bind_gpu(std::unique_ptr<cuda::Gpu> gpu, const Descriptor& ring);

  // The acquires pair with the releases in `bind_gpu`.
  const impl::Table& table() const { return *table_.load(std::memory_order_acquire); }
  GpuSide* gpu() const { return bound_.load(std::memory_order_acquire); }
  bool holds(impl::Address start, std::uint64_t bytes) const {
    return start.region != impl::Region::none &&
           bounds_[impl::heap_index(start.region)].holds(start.offset, bytes);
  }

 private:
  struct View {
    impl::Table table{};
    std::vector<unsigned char*> peers;
  };

  void upload_kernel_table(GpuSide& side) const;

  std::uint64_t max_heap_;
  std::map<int, Mapping> host_windows_;              // by rank
  std::map<std::byte*, std::uint64_t> host_chunks_;  // of every rank, to their sizes
  std::array<ChunkBounds, 2> bounds_;
  impl::Cursor cursor_{};
  // A table never changes while it is in use, so binding a GPU switches to a second one.
  View host_only_;
  View with_gpu_;
  std::atomic<const impl::Table*> table_ = &host_only_.table;
  std::unique_ptr<GpuSide> gpu_side_;
  std::atomic<GpuSide*> bound_ = nullptr;
};

}  // namespace farheap::client
