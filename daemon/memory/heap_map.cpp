#include "daemon/memory/heap_map.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// A pool doubles up to this. A heap that grows also keeps at most this much in other pools' empty chunks.
constexpr std::uint64_t kLargestSpare = 256 * kMiB;
constexpr std::size_t kMostSpareChunks = 32;
/// How many gaps an aligned allocation tries before it takes one that is long enough wherever it starts.
constexpr int kTightGapsToTry = 8;

}  // namespace

HeapMap::Placement HeapMap::allocate(std::uint64_t bytes, std::uint64_t alignment, Pool pool, Growth growth) {
  if (bytes > limit_) {
    throw Failure(Code::exhausted, bytes, " bytes are more than a heap's limit of ", format_size(limit_),
                  "; allocate less, or raise the daemon's max_heap");
  }
  if (allocations_.size() >= kMaxAllocations) {
    throw Failure(Code::exhausted, "the heap has reached its limit of ", kMaxAllocations,
                  " allocations; release some, or allocate in fewer pieces");
  }
  bytes = round_up(bytes, kAllocationGrain);
  Placement placement;
  const bool adopts = growth == Growth::adopted;
  std::optional<Range> gap;
  if (growth == Growth::apart) gap = find_gap_in_small_chunk(pool, bytes, alignment);
  if (growth == Growth::geometric || growth == Growth::exact) gap = find_gap(pool, bytes, alignment);
  if (gap) {
    carve(*gap, bytes, alignment, placement);
    placement.retired = retire(Offsets(empty_adopted_));
    return placement;
  }

  const std::uint64_t lead = std::max(alignment, kChunkStep) - kChunkStep;  // the most that aligning may skip
  const Offsets retiring = choose_to_retire(pool);
  const Range added =
      choose_chunk(round_up(bytes, kChunkStep) + lead, pool, growth != Growth::geometric, retiring);
  placement.retired = retire(retiring);
  placement.chunk = added;
  add_chunk({.range = added, .pool = pool, .is_adopted = adopts, .clean_from = added.offset});
  carve(added, bytes, alignment, placement);
  return placement;
}

std::uint64_t HeapMap::choose_slab_size(std::uint64_t least, std::uint64_t most, std::uint64_t alignment,
                                        Pool pool) const {
  const auto pool_state = pools_.find(pool);
  if (pool_state == pools_.end() || pool_state->second.gap_bytes < most) return most;
  const auto [bytes, offset] = *pool_state->second.gaps.rbegin();
  const std::uint64_t lead = round_up(offset, alignment) - offset;
  return lead + least <= bytes ? std::min(most, bytes - lead) : most;
}

std::optional<Range> HeapMap::find_gap(Pool pool, std::uint64_t bytes, std::uint64_t alignment) const {
  const auto pool_state = pools_.find(pool);
  if (pool_state == pools_.end()) return std::nullopt;
  const auto& gaps = pool_state->second.gaps;
  const std::uint64_t lead = std::max(alignment, kAllocationGrain) - kAllocationGrain;
  const auto roomy = gaps.lower_bound({bytes + lead, 0});

  int tried = 0;
  for (auto next = gaps.lower_bound({bytes, 0}); next != roomy; ++next) {
    const Range gap{next->second, next->first};
    if (round_up(gap.offset, alignment) + bytes <= gap.end()) return gap;
    if (++tried == kTightGapsToTry && roomy != gaps.end()) break;
  }
  if (roomy == gaps.end()) return std::nullopt;
  return Range{roomy->second, roomy->first};
}

std::optional<Range> HeapMap::find_gap_in_small_chunk(Pool pool, std::uint64_t bytes,
                                                      std::uint64_t alignment) {
  constexpr std::uint64_t kLargestSmallChunk = 32 * kMiB;
  constexpr int kGapsToTry = 64;
  const auto pool_state = pools_.find(pool);
  if (pool_state == pools_.end()) return std::nullopt;
  const auto& gaps = pool_state->second.gaps;
  auto next = gaps.lower_bound({bytes, 0});
  for (int tried = 0; tried < kGapsToTry && next != gaps.end(); ++tried, ++next) {
    const Range gap{next->second, next->first};
    const bool fits = round_up(gap.offset, alignment) + bytes <= gap.end();
    if (fits && chunk_at(gap.offset).range.bytes <= kLargestSmallChunk) return gap;
  }
  return std::nullopt;
}

void HeapMap::carve(Range gap, std::uint64_t bytes, std::uint64_t alignment, Placement& placement) {
  Chunk& chunk = chunk_at(gap.offset);
  const Range taken{round_up(gap.offset, alignment), bytes};
  take(chunk, gap, taken);
  placement.allocation = taken;
  placement.dirty = {taken.offset, std::clamp(chunk.clean_from, taken.offset, taken.end()) - taken.offset};
  chunk.clean_from = std::max(chunk.clean_from, taken.end());
}

void HeapMap::take(Chunk& chunk, Range gap, Range taken) {
  remove_gap(chunk, gap);
  if (taken.offset > gap.offset) add_gap(chunk, {gap.offset, taken.offset - gap.offset});
  if (taken.end() < gap.end()) add_gap(chunk, {taken.end(), gap.end() - taken.end()});
  allocations_[taken.offset] = taken.bytes;
}

void HeapMap::add_gap(Chunk& chunk, Range gap) {
  chunk.gaps[gap.offset] = gap.bytes;
  if (!chunk.is_adopted) {
    PoolState& pool_state = pools_.at(chunk.pool);
    pool_state.gaps.emplace(gap.bytes, gap.offset);
    pool_state.gap_bytes += gap.bytes;
  }
  if (gap != chunk.range) return;
  empty_.insert(gap.offset);
  if (chunk.is_adopted) empty_adopted_.insert(gap.offset);
}

void HeapMap::remove_gap(Chunk& chunk, Range gap) {
  chunk.gaps.erase(gap.offset);
  PoolState& pool_state = pools_.at(chunk.pool);
  if (pool_state.gaps.erase({gap.bytes, gap.offset}) > 0) pool_state.gap_bytes -= gap.bytes;
  empty_.erase(chunk.range.offset);
  empty_adopted_.erase(chunk.range.offset);
}

HeapMap::Chunk& HeapMap::add_chunk(const Chunk& added) {
  Chunk& chunk = chunks_[added.range.offset] = added;
  pools_[chunk.pool].bytes += chunk.range.bytes;
  add_gap(chunk, chunk.range);
  return chunk;
}

/// The chunk is empty.
void HeapMap::remove_chunk(std::uint64_t offset) {
  Chunk& chunk = chunks_.at(offset);
  remove_gap(chunk, chunk.range);
  PoolState& pool_state = pools_.at(chunk.pool);
  pool_state.bytes -= chunk.range.bytes;
  if (pool_state.bytes == 0) pools_.erase(chunk.pool);
  chunks_.erase(offset);
}

HeapMap::Offsets HeapMap::choose_to_retire(Pool pool) const {
  Offsets retiring;
  std::uint64_t spare = 0;
  for (const std::uint64_t offset : empty_) {
    const Chunk& chunk = chunks_.at(offset);
    if (chunk.pool == pool || chunk.is_adopted) {
      retiring.insert(offset);
    } else {
      spare += chunk.range.bytes;
    }
  }
  const bool keeps_others = spare <= kLargestSpare && empty_.size() - retiring.size() <= kMostSpareChunks;
  return keeps_others ? retiring : empty_;
}

HeapMap::Retired HeapMap::retire(const Offsets& offsets) {
  Retired retired;
  for (const std::uint64_t offset : offsets) {
    const Chunk& chunk = chunks_.at(offset);
    retired.chunks.push_back(chunk.range);
    retired.pools.insert(chunk.pool);
    remove_chunk(offset);
  }
  return retired;
}

HeapMap::Retired HeapMap::retire_empty() { return retire(Offsets(empty_)); }

/// Nobody remembers how far the chunk has been used, so all of it counts as dirty.
bool HeapMap::restore_chunk(Range range, Pool pool, bool is_adopted) {
  if (range.bytes == 0 || (range.offset | range.bytes) % kChunkStep != 0 || !Range{0, limit_}.holds(range) ||
      chunks_.size() == kMaxChunks)
    return false;
  const auto after = chunks_.lower_bound(range.end());
  if (after != chunks_.begin() && std::prev(after)->second.range.end() > range.offset) return false;
  add_chunk({.range = range, .pool = pool, .is_adopted = is_adopted, .clean_from = range.end()});
  return true;
}

bool HeapMap::restore_allocation(Range range) {
  if (chunks_.upper_bound(range.offset) == chunks_.begin() || range.bytes == 0 ||
      (range.offset | range.bytes) % kAllocationGrain != 0)
    return false;
  Chunk& chunk = chunk_at(range.offset);
  const auto next_gap = chunk.gaps.upper_bound(range.offset);
  if (next_gap == chunk.gaps.begin()) return false;
  const Range gap{std::prev(next_gap)->first, std::prev(next_gap)->second};
  if (!gap.holds(range)) return false;
  take(chunk, gap, range);
  return true;
}

/// The first free range of at least `bytes`, counting the chunks that are `retiring` as free.
Range HeapMap::choose_chunk(std::uint64_t bytes, Pool pool, bool exact, const Offsets& retiring) const {
  std::vector<Range> kept;
  std::uint64_t of_pool = 0;
  std::uint64_t total = 0;
  for (const auto& [offset, chunk] : chunks_) {
    if (retiring.contains(offset)) continue;
    kept.push_back(chunk.range);
    total += chunk.range.bytes;
    if (chunk.pool == pool) of_pool += chunk.range.bytes;
  }
  if (kept.size() >= kMaxChunks) {
    throw Failure(Code::exhausted, "the heap has reached its limit of ", kMaxChunks,
                  " chunks, of which each set of ranks with a team needs one; release teams or memory");
  }
  kept.push_back({limit_, 0});

  const std::uint64_t wanted = exact ? bytes : std::max(bytes, std::min(of_pool, kLargestSpare));
  std::uint64_t start = 0;
  for (const Range& next : kept) {
    if (next.offset - start >= bytes) return {start, std::min(wanted, next.offset - start)};
    start = next.end();
  }
  throw Failure(Code::exhausted, "a heap that holds ", format_size(total), " has no room for ",
                format_size(bytes), " within its limit of ", format_size(limit_),
                "; release memory, or raise the daemon's max_heap");
}

std::optional<HeapMap::Pool> HeapMap::pool_at(std::uint64_t offset) const {
  if (!allocations_.contains(offset)) return std::nullopt;
  return std::prev(chunks_.upper_bound(offset))->second.pool;
}

void HeapMap::undo(const Placement& placement) {
  release(placement.allocation.offset);
  if (placement.chunk) remove_chunk(placement.chunk->offset);
}

std::optional<std::uint64_t> HeapMap::split(std::uint64_t offset) {
  const auto next = allocations_.lower_bound(offset);
  if (next == allocations_.begin()) return std::nullopt;
  auto& [start, bytes] = *std::prev(next);
  if (offset - start >= bytes) return std::nullopt;
  if (allocations_.size() >= 2 * kMaxAllocations) {
    throw Failure(Code::exhausted, "the heap is far beyond its limit of ", kMaxAllocations,
                  " allocations; allocate in fewer pieces");
  }
  allocations_.emplace_hint(next, offset, start + bytes - offset);
  bytes = offset - start;
  return start;
}

void HeapMap::release(std::uint64_t offset) {
  const auto allocation = allocations_.extract(offset);
  if (allocation.empty()) return;
  Chunk& chunk = chunk_at(offset);

  Range gap{offset, allocation.mapped()};
  if (const auto next = chunk.gaps.find(gap.end()); next != chunk.gaps.end()) {
    const Range after{next->first, next->second};
    remove_gap(chunk, after);
    gap.bytes += after.bytes;
  }
  if (const auto next = chunk.gaps.lower_bound(offset); next != chunk.gaps.begin()) {
    const Range before{std::prev(next)->first, std::prev(next)->second};
    if (before.end() == offset) {
      remove_gap(chunk, before);
      gap = {before.offset, before.bytes + gap.bytes};
    }
  }
  add_gap(chunk, gap);
}

}  // namespace farheap::daemon
