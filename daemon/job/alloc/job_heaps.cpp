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

/// Other ranks' releases may have split the allocation already, so the extent can cover several parts.
void JobHeaps::count_release(const wire::Extent& released) {
  HeapMap& map = at(released.heap());
  const std::uint64_t end = released.offset() + released.bytes();
  split(released.heap(), map, released.offset());
  split(released.heap(), map, end);
  for (std::uint64_t offset = released.offset(); offset < end && map.pool_at(offset);) {
    const std::uint64_t bytes = map.bytes_at(offset);
    remove_holder(released.heap(), map, offset);
    offset += bytes;
  }
}

/// Both parts have the holders of the whole.
void JobHeaps::split(wire::Heap heap, HeapMap& map, std::uint64_t offset) {
  const std::optional<std::uint64_t> start = map.split(offset);
  if (!start) return;
  if (const auto whole = holders_.find({heap, *start}); whole != holders_.end())
    holders_[{heap, offset}] = whole->second;
}

void JobHeaps::remove_holder(wire::Heap heap, HeapMap& map, std::uint64_t offset) {
  const std::uint64_t bytes = map.bytes_at(offset);
  const auto [holders, is_first] =
      holders_.try_emplace({heap, offset}, ranks_of(*map.pool_at(offset)).size());
  if (is_first) partly_released_bytes_ += bytes;
  --holders->second;
  if (holders->second > 0) return;
  holders_.erase(holders);
  partly_released_bytes_ -= bytes;
  map.release(offset);
}

void JobHeaps::restore_holders(wire::Heap heap, std::uint64_t offset, std::size_t holders) {
  HeapMap& map = at(heap);
  if (holders >= ranks_of(*map.pool_at(offset)).size()) return;
  holders_[{heap, offset}] = holders;
  partly_released_bytes_ += map.bytes_at(offset);
}

}  // namespace farheap::daemon
