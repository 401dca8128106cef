#include "daemon/job/alloc/job_heaps.hpp"

#include <algorithm>
#include <numeric>

namespace farheap::daemon {

RankSet to_rank_set(const google::protobuf::RepeatedField<std::uint32_t>& listed, int size) {
  if (!listed.empty()) return {listed.begin(), listed.end()};
  RankSet everyone(size);
  std::iota(everyone.begin(), everyone.end(), 0);
  return everyone;
}

HeapMap::Pool JobHeaps::pool_of(const RankSet& ranks) {
  const auto [entry, is_new] = pools_.try_emplace(ranks, last_pool_ + 1);
  if (is_new) {
    ++last_pool_;
    ranks_[last_pool_] = &entry->first;
  }
  return entry->second;
}

void JobHeaps::forget_if_unused(HeapMap::Pool pool) {
  if (std::ranges::any_of(maps_, [&](const HeapMap& map) { return map.has_chunks(pool); })) return;
  if (const auto entry = ranks_.extract(pool)) pools_.erase(pools_.find(*entry.mapped()));
}

void JobHeaps::count_release(const wire::Extent& allocation) {
  HeapMap& map = at(allocation.heap());
  const std::optional<HeapMap::Pool> pool = map.pool_at(allocation.offset());
  if (!pool) return;
  const std::uint64_t bytes = map.bytes_at(allocation.offset());
  const auto [holders, is_first] =
      holders_.try_emplace({allocation.heap(), allocation.offset()}, ranks_of(*pool).size());
  if (is_first) partly_released_bytes_ += bytes;
  --holders->second;
  if (holders->second > 0) return;
  holders_.erase(holders);
  partly_released_bytes_ -= bytes;
  map.release(allocation.offset());
}

void JobHeaps::restore_holders(wire::Heap heap, std::uint64_t offset, std::size_t holders) {
  HeapMap& map = at(heap);
  if (holders >= ranks_of(*map.pool_at(offset)).size()) return;
  holders_[{heap, offset}] = holders;
  partly_released_bytes_ += map.bytes_at(offset);
}

}  // namespace farheap::daemon
