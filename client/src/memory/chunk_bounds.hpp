// Records which parts of a heap have memory behind them.
#pragma once

#include <atomic>
#include <cstdint>

#include "common/mapping.hpp"
#include "proto/limits.hpp"

namespace farheap::client {

/// Operations can consult it without a lock while the heap changes. A lookup takes one load, however many
/// chunks there are.
class ChunkBounds {
 public:
  /// The table takes memory only where the heap has had a chunk.
  explicit ChunkBounds(std::uint64_t heap_bytes)
      : steps_(heap_bytes / kChunkStep), ends_(Mapping::anonymous(steps_ * sizeof(Step))) {}

  /// Records a chunk. Only one thread at a time may add or remove chunks. Relaxed stores are enough, because
  /// a thread that has a pointer into a chunk has synchronised with the allocation that added the chunk.
  void add(std::uint64_t offset, std::uint64_t bytes) {
    const std::uint64_t end = (offset + bytes) / kChunkStep;
    for (std::uint64_t step = offset / kChunkStep; step < end; ++step)
      end_at(step).store(static_cast<Step>(end), std::memory_order_relaxed);
  }

  /// Forgets the chunk at `offset`, if there is one.
  void remove(std::uint64_t offset) {
    const std::uint64_t end = end_of_chunk_at(offset) / kChunkStep;
    for (std::uint64_t step = offset / kChunkStep; step < end; ++step)
      end_at(step).store(0, std::memory_order_relaxed);
  }

  /// Whether one chunk holds all the bytes. `offset + bytes` must not overflow.
  bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    if (bytes > 0) return offset + bytes <= end_of_chunk_at(offset);
    return end_of_chunk_at(offset) != 0 ||
           end_of_chunk_at(offset - 1) != 0;  // the very end of a chunk will do
  }

 private:
  using Step = std::uint32_t;  // an offset, in multiples of `kChunkStep`

  std::atomic_ref<Step> end_at(std::uint64_t step) const {
    return std::atomic_ref(reinterpret_cast<Step*>(ends_.data())[step]);
  }
  /// Returns 0 if no chunk contains `offset`.
  std::uint64_t end_of_chunk_at(std::uint64_t offset) const {
    const std::uint64_t step = offset / kChunkStep;
    return step < steps_ ? end_at(step).load(std::memory_order_relaxed) * kChunkStep : 0;
  }

  std::uint64_t steps_;
  Mapping ends_;  // for each step of the heap, where its chunk ends
};

}  // namespace farheap::client
