// Random allocations and releases against a list of what is in use.
#include "daemon/memory/heap_map.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "common/failure.hpp"
#include "common/units.hpp"

namespace farheap::daemon {
namespace {

bool overlap(Range a, Range b) { return a.offset < b.end() && b.offset < a.end(); }
bool within(Range inner, Range outer) { return inner.offset >= outer.offset && inner.end() <= outer.end(); }

struct Model {
  std::vector<Range> chunks;
  std::vector<Range> live;
  std::vector<Range> used;  // in the present chunks

  void check_and_add(const HeapMap::Placement& placement) {
    const Range added = placement.allocation;
    for (const Range retired : placement.retired.chunks) {
      EXPECT_EQ(std::erase(chunks, retired), 1);
      for (const Range other : live) EXPECT_FALSE(overlap(other, retired));
      std::erase_if(used, [&](Range old) { return within(old, retired); });
    }
    if (placement.chunk) {
      for (const Range other : chunks) EXPECT_FALSE(overlap(other, *placement.chunk));
      chunks.push_back(*placement.chunk);
    }
    EXPECT_TRUE(std::any_of(chunks.begin(), chunks.end(), [&](Range chunk) { return within(added, chunk); }));
    for (const Range other : live) EXPECT_FALSE(overlap(other, added));
    const Range clean{placement.dirty.end(), added.end() - placement.dirty.end()};
    EXPECT_EQ(placement.dirty.offset, added.offset);
    for (const Range old : used) EXPECT_FALSE(clean.bytes > 0 && overlap(old, clean));
    live.push_back(added);
    used.push_back(added);
  }
};

TEST(HeapMap, AllocationsAreDisjointAlignedWithinAChunkAndKnownToBeDirty) {
  for (std::uint64_t seed = 1; seed <= 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    HeapMap heap(64 * kGiB);
    Model model;
    for (int step = 0; step < 300; ++step) {
      if (!model.live.empty() && random() % 2 == 0) {
        std::swap(model.live[random() % model.live.size()], model.live.back());
        heap.release(model.live.back().offset);
        model.live.pop_back();
        continue;
      }
      const std::uint64_t bytes = 1 + random() % (std::uint64_t{1} << random() % 28);
      const std::uint64_t alignment = std::uint64_t{1} << random() % 26;
      const HeapMap::Placement placement = heap.allocate(bytes, alignment);
      EXPECT_GE(placement.allocation.bytes, bytes);
      EXPECT_EQ(placement.allocation.offset % alignment, 0);
      model.check_and_add(placement);
    }
    for (const Range range : model.live) heap.release(range.offset);
    EXPECT_EQ(heap.allocate(64 * kGiB, 1).allocation.offset, 0)
        << "all that was released has joined up again";
  }
}

TEST(HeapMap, PoolsShareNoChunkAndAHeapWithExactGrowthGrowsByTheLeast) {
  HeapMap heap(kGiB);
  heap.release(heap.allocate(1, 1, 0).allocation.offset);
  const HeapMap::Placement other = heap.allocate(64 * kMiB, 1, 1);
  EXPECT_EQ(other.chunk, (Range{2 * kMiB, 64 * kMiB}));
  EXPECT_TRUE(other.retired.chunks.empty());
  EXPECT_EQ(heap.pool_at(other.allocation.offset), 1);
  EXPECT_EQ(heap.allocate(1, 1, 1, HeapMap::Growth::exact).chunk, (Range{66 * kMiB, 2 * kMiB}));
}

TEST(HeapMap, AnAllocationThatIsKeptApartLetsALargeChunkGo) {
  HeapMap heap(1024 * kMiB);
  const Range large = heap.allocate(100 * kMiB + 1, 256).allocation;
  EXPECT_TRUE(heap.allocate(1000, 256, 0, HeapMap::Growth::apart).chunk);
  EXPECT_FALSE(heap.allocate(1000, 256, 0, HeapMap::Growth::apart).chunk);
  heap.release(large.offset);
  EXPECT_EQ(heap.retire_empty().chunks.size(), 1);
}

TEST(HeapMap, OtherPoolsEmptyChunksGoAtGrowthOnceTheyAreLargeOrMany) {
  HeapMap heap(64 * kGiB);
  const HeapMap::Placement large = heap.allocate(300 * kMiB, 1, 1);
  heap.release(large.allocation.offset);
  const HeapMap::Placement next = heap.allocate(1, 1, 2);
  EXPECT_EQ(next.retired.chunks, std::vector{*large.chunk});
  EXPECT_EQ(next.retired.pools, std::set<HeapMap::Pool>{1});
  EXPECT_FALSE(heap.has_chunks(1));

  for (HeapMap::Pool pool = 3; pool < 5000; ++pool) heap.release(heap.allocate(1, 1, pool).allocation.offset);
  EXPECT_LE(heap.retire_empty().chunks.size(), 33);
  EXPECT_TRUE(heap.has_chunks(2));
}

TEST(HeapMap, AnAdoptedChunkServesOneAllocationAndGoesWithTheNext) {
  HeapMap heap(kGiB);
  heap.allocate(1, 1);
  const HeapMap::Placement adopted = heap.allocate(4 * kMiB, 1, 0, HeapMap::Growth::adopted);
  EXPECT_EQ(adopted.chunk, adopted.allocation);
  EXPECT_TRUE(heap.allocate(1, 1).retired.chunks.empty());
  heap.release(adopted.allocation.offset);
  const HeapMap::Placement next = heap.allocate(1, 1);
  EXPECT_EQ(next.retired.chunks, std::vector{adopted.allocation});
  EXPECT_FALSE(next.chunk);
}

TEST(HeapMap, ARefusalOrAnUndoLeavesItUsable) {
  HeapMap heap(8 * kMiB);
  heap.allocate(4 * kMiB, 1);
  EXPECT_THROW(heap.allocate(5 * kMiB, 1), Failure);
  EXPECT_THROW(heap.allocate(UINT64_MAX, 1), Failure);
  heap.undo(heap.allocate(3 * kMiB, 1));
  EXPECT_EQ(heap.allocate(4 * kMiB, 1).chunk, (Range{4 * kMiB, 4 * kMiB}));
}

}  // namespace
}  // namespace farheap::daemon
