// Decides where a heap's allocations go. It holds no memory: a job's home keeps one for each heap, and every
// node follows its decisions.
//
// An allocation lies within one chunk, so that it has one pin and one NIC key and any copy can span it. A
// chunk belongs to one pool, which stands for the set of ranks that have memory behind it. An allocation
// takes the smallest gap of its pool that fits, in a time that grows with the logarithm of the number of
// gaps.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace farheap::daemon {

/// A range of offsets in a heap.
struct Range {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  std::uint64_t end() const { return offset + bytes; }
  bool holds(const Range& part) const {
    return part.offset >= offset && part.offset - offset <= bytes && part.bytes <= end() - part.offset;
  }
  bool operator==(const Range&) const = default;
};

/// The chunks, allocations and gaps of one heap.
class HeapMap {
 public:
  /// Stands for a set of ranks. The caller chooses the numbers.
  using Pool = std::size_t;

  /// Empty chunks that the heap has given up, and the pools that had them.
  struct Retired {
    std::vector<Range> chunks;
    std::set<Pool> pools;
  };

  /// Where an allocation goes, and what the nodes must do to provide it.
  struct Placement {
    Range allocation;
    Retired retired;             ///< These were adopted, or make way for `chunk`.
    std::optional<Range> chunk;  ///< The new chunk, if the heap must grow.
    Range dirty;                 ///< The part of the allocation that has been used before.
  };

  /// How the heap grows for an allocation.
  enum class Growth {
    geometric,  ///< If it must grow, it doubles the pool, by up to 256 MiB.
    exact,      ///< If it must grow, it adds no more than the allocation needs.
    /// Like `exact`, and it takes no gap of a large chunk, which a long life would keep from being given up.
    apart,
    adopted,  ///< It always adds a chunk of the ranks' own memory, for this allocation alone.
  };

  /// The heap can grow to `limit` bytes.
  explicit HeapMap(std::uint64_t limit) : limit_(limit) {}

  /// Places an allocation. `bytes` is not 0, and `alignment` is a power of two up to `kMaxAlignment`. If the
  /// heap is full, this throws and changes nothing.
  ///
  /// Before it grows, the heap gives up the pool's empty chunks. It keeps those of other pools while they are
  /// few and small, so that teams which take turns do not make each other's heaps grow every time.
  Placement allocate(std::uint64_t bytes, std::uint64_t alignment, Pool pool = 0,
                     Growth growth = Growth::geometric);
  /// Returns a size from `least` to `most` to allocate for a slab. It is less than `most` if the pool has
  /// that much room in several gaps, so that slabs fill those before they make the heap grow.
  std::uint64_t choose_slab_size(std::uint64_t least, std::uint64_t most, std::uint64_t alignment,
                                 Pool pool) const;
  /// Takes back a placement that some node could not provide. Retired chunks stay retired.
  void undo(const Placement& placement);
  /// Frees the allocation that starts at `offset`, if there is one. Its chunk stays in the heap.
  void release(std::uint64_t offset);
  /// If `offset` is inside an allocation, makes two allocations of it that meet there, and returns where the
  /// first starts. Throws if the heap has far more allocations than `allocate` allows.
  std::optional<std::uint64_t> split(std::uint64_t offset);
  /// Gives up every empty chunk.
  Retired retire_empty();

  /// The pool of the allocation that starts at `offset`, if there is one.
  std::optional<Pool> pool_at(std::uint64_t offset) const;
  /// Returns the size of the allocation that starts at `offset`, which must exist.
  std::uint64_t bytes_at(std::uint64_t offset) const { return allocations_.at(offset); }
  bool has_chunks(Pool pool) const { return pools_.contains(pool); }
  bool has_empty_chunks() const { return !empty_.empty(); }

  /// These two rebuild a map from what the ranks remember, chunks first. They return false for a range that
  /// no map could have had.
  [[nodiscard]] bool restore_chunk(Range range, Pool pool, bool is_adopted);
  [[nodiscard]] bool restore_allocation(Range range);

 private:
  struct Chunk {
    Range range;
    Pool pool;
    bool is_adopted;
    std::uint64_t clean_from;                          // no allocation has ever reached past this offset
    std::map<std::uint64_t, std::uint64_t> gaps = {};  // offset to size; no two touch
  };

  /// What a pool has. A pool with no chunk has no entry.
  struct PoolState {
    std::uint64_t bytes = 0;
    std::uint64_t gap_bytes = 0;  // the sum of `gaps`
    std::set<std::pair<std::uint64_t, std::uint64_t>>
        gaps;  // size and offset, in chunks that are not adopted
  };

  using Offsets = std::set<std::uint64_t>;

  Chunk& chunk_at(std::uint64_t offset) { return std::prev(chunks_.upper_bound(offset))->second; }
  Chunk& add_chunk(const Chunk& added);
  void remove_chunk(std::uint64_t offset);
  // Every change of a chunk's gaps goes through these two, which keep the indexes right.
  void add_gap(Chunk& chunk, Range gap);
  void remove_gap(Chunk& chunk, Range gap);

  std::optional<Range> find_gap(Pool pool, std::uint64_t bytes, std::uint64_t alignment) const;
  std::optional<Range> find_gap_in_small_chunk(Pool pool, std::uint64_t bytes, std::uint64_t alignment);
  void carve(Range gap, std::uint64_t bytes, std::uint64_t alignment, Placement& placement);
  void take(Chunk& chunk, Range gap, Range taken);
  /// The empty chunks to give up before the pool grows.
  Offsets choose_to_retire(Pool pool) const;
  Retired retire(const Offsets& offsets);
  Range choose_chunk(std::uint64_t bytes, Pool pool, bool exact, const Offsets& retiring) const;

  std::uint64_t limit_;
  std::map<std::uint64_t, Chunk> chunks_;               // by offset
  std::map<std::uint64_t, std::uint64_t> allocations_;  // offset to size
  std::map<Pool, PoolState> pools_;
  Offsets empty_;          // the chunks that have no allocation
  Offsets empty_adopted_;  // those of them that nothing can use again
};

}  // namespace farheap::daemon
