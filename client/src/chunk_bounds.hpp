// Which parts of a heap have memory behind them. Operations consult it without a lock while the heap changes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "proto/limits.hpp"

namespace farheap::client {

class ChunkBounds {
 public:
  // One thread at a time changes it. Relaxed order is enough: a thread that has been given a pointer into a
  // chunk has synchronised with the allocation that added it.
  void add(std::uint64_t offset, std::uint64_t bytes) {
    std::size_t free = 0;
    while (chunks_.at(free).load(std::memory_order_relaxed) != Span{}) ++free;
    chunks_[free].store({steps(offset), steps(offset + bytes)}, std::memory_order_relaxed);
    if (free == used_.load(std::memory_order_relaxed)) used_.store(free + 1, std::memory_order_relaxed);
  }

  void remove(std::uint64_t offset) {
    for (std::atomic<Span>& chunk : chunks_) {
      if (chunk.load(std::memory_order_relaxed).begin == steps(offset))
        chunk.store({}, std::memory_order_relaxed);
    }
  }

  /// Whether one chunk holds all the bytes. `offset + bytes` does not overflow.
  bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    for (std::size_t i = used_.load(std::memory_order_relaxed); i-- > 0;) {
      const Span chunk = chunks_[i].load(std::memory_order_relaxed);
      if (offset >= chunk.begin * kChunkStep && offset + bytes <= chunk.end * kChunkStep) return true;
    }
    return false;
  }

 private:
  struct alignas(8) Span {
    std::uint32_t begin;
    std::uint32_t end;
    bool operator==(const Span&) const = default;
  };

  static std::uint32_t steps(std::uint64_t bytes) { return static_cast<std::uint32_t>(bytes / kChunkStep); }

  std::atomic<std::size_t> used_ = 0;
  std::array<std::atomic<Span>, 2 * kMaxChunks> chunks_{};  // a GPU heap has two agents
};

}  // namespace farheap::client
