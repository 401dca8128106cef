// A job's heaps as its coordinator knows them: where everything lies, which set of ranks each pool stands
// for, and how many ranks still hold each allocation.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "daemon/memory/gpu_paths.hpp"
#include "daemon/memory/heap_map.hpp"
#include "proto/attach.pb.h"

namespace farheap::daemon {

/// Ranks of a job, in rising order.
using RankSet = std::vector<std::uint32_t>;

/// Returns the ranks that a request or an allocation table lists. An empty list means all `size` ranks.
RankSet to_rank_set(const google::protobuf::RepeatedField<std::uint32_t>& listed, int size);

class JobHeaps {
 public:
  /// The host heap, and each half of the GPU heap, can grow to `max_heap` bytes.
  explicit JobHeaps(std::uint64_t max_heap);

  HeapMap& host() { return maps_[0]; }
  /// Returns the half of the GPU heap in which this agent applies the atomics.
  HeapMap& gpu(AtomicAgent agent) { return maps_.at(1 + static_cast<std::size_t>(agent)); }
  /// Returns the map of this heap that contains the offset.
  HeapMap& at(wire::Heap heap, std::uint64_t offset);
  /// Whether the heap has a chunk without allocations. For the GPU heap it looks at both halves.
  bool has_empty_chunks(wire::Heap heap) const;
  /// Gives up all those chunks, and returns them.
  HeapMap::Retired retire_empty(wire::Heap heap);

  /// Returns the pool of these ranks, and makes one if they have none.
  HeapMap::Pool pool_of(const RankSet& ranks);
  const RankSet& ranks_of(HeapMap::Pool pool) const { return *ranks_.at(pool); }
  /// Forgets the pool unless it has a chunk.
  void forget_if_unused(HeapMap::Pool pool);

  /// One more rank has released the allocation. Its space is free once all have. An extent that is no
  /// allocation is ignored.
  void count_release(const wire::Extent& allocation);
  /// Records that `holders` ranks have not released an allocation that has just been restored.
  void restore_holders(wire::Heap heap, std::uint64_t offset, std::size_t holders);
  /// Whether some ranks have released the allocation, and others have not.
  bool is_partly_released(wire::Heap heap, std::uint64_t offset) const {
    return holders_.contains({heap, offset});
  }
  /// The size of all such allocations together.
  std::uint64_t partly_released_bytes() const { return partly_released_bytes_; }

 private:
  std::uint64_t max_heap_;
  std::array<HeapMap, 3> maps_;  // the host's, and then the GPU's by `AtomicAgent`
  std::map<RankSet, HeapMap::Pool> pools_;
  std::map<HeapMap::Pool, const RankSet*> ranks_;  // the keys of `pools_`
  HeapMap::Pool last_pool_ = 0;
  std::map<std::pair<wire::Heap, std::uint64_t>, std::size_t> holders_;  // of what is partly released
  std::uint64_t partly_released_bytes_ = 0;
};

}  // namespace farheap::daemon
