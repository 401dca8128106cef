// A job's heaps as its coordinator knows them: where everything lies, which set of ranks each pool stands
// for, and how many ranks still hold each allocation.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "daemon/memory/heap_map.hpp"
#include "proto/attach.pb.h"

namespace farheap::daemon {

/// Ranks of a job, in rising order.
using RankSet = std::vector<std::uint32_t>;

/// Returns the ranks that a request or an allocation table lists. An empty list means all `size` ranks.
RankSet to_rank_set(const google::protobuf::RepeatedField<std::uint32_t>& listed, int size);

class JobHeaps {
 public:
  /// Each heap can grow to `max_heap` bytes.
  explicit JobHeaps(std::uint64_t max_heap) : maps_{HeapMap(max_heap), HeapMap(max_heap)} {}

  HeapMap& at(wire::Heap heap) { return maps_.at(heap == wire::GPU_HEAP ? 1 : 0); }
  const HeapMap& at(wire::Heap heap) const { return maps_.at(heap == wire::GPU_HEAP ? 1 : 0); }

  /// Returns the pool of these ranks, and makes one if they have none.
  HeapMap::Pool pool_of(const RankSet& ranks);
  const RankSet& ranks_of(HeapMap::Pool pool) const { return *ranks_.at(pool); }
  /// Forgets the pool unless it has a chunk.
  void forget_if_unused(HeapMap::Pool pool);

  /// One more rank has released the extent, which may be only a part of an allocation. Any byte is free once
  /// all ranks have released it. An extent that is in no allocation is ignored.
  void count_release(const wire::Extent& released);
  /// Records that `holders` ranks have not released an allocation that has just been restored.
  void restore_holders(wire::Heap heap, std::uint64_t offset, std::size_t holders);
  /// Whether some ranks have released the allocation, and others have not.
  bool is_partly_released(wire::Heap heap, std::uint64_t offset) const {
    return holders_.contains({heap, offset});
  }
  /// The size of all such allocations together.
  std::uint64_t partly_released_bytes() const { return partly_released_bytes_; }

 private:
  void split(wire::Heap heap, HeapMap& map, std::uint64_t offset);
  void remove_holder(wire::Heap heap, HeapMap& map, std::uint64_t offset);

  std::array<HeapMap, 2> maps_;
  std::map<RankSet, HeapMap::Pool> pools_;
  std::map<HeapMap::Pool, const RankSet*> ranks_;  // the keys of `pools_`
  HeapMap::Pool last_pool_ = 0;
  std::map<std::pair<wire::Heap, std::uint64_t>, std::size_t> holders_;  // of what is partly released
  std::uint64_t partly_released_bytes_ = 0;
};

}  // namespace farheap::daemon
