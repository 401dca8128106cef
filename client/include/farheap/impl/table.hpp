// All that an operation needs to know about its job. Host threads have one table and kernels another.
// Kernels compile this in, so a change to it is a new `kLayoutVersion`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "farheap/farheap.h"
#include "farheap/impl/ring.hpp"

namespace farheap::impl {

/// What a ring's producers share among themselves. For kernels it is in GPU memory, where atomics are quick.
struct Cursor {
  alignas(128) Ticket reserved;
  // Copies of the ring's words, which spare most operations a trip to host memory.
  alignas(128) Ticket consumed;
  Ticket completed;
  std::uint64_t failed;
  /// Held by the one GPU thread that is reading the ring for all that wait. Thousands would choke the bus.
  alignas(128) std::uint64_t looking;
  // Each of these is one more than a ticket.
  alignas(128) Ticket last_near;  ///< the last for a rank on the direct path, which a store could overtake
  Ticket last_bulk;               ///< the last that a later command could overtake
  Ticket fenced_bulk;             ///< the value of `last_bulk` when a fence was last queued
};

/// A team's barrier, in the host heap, so that hosts and kernels can meet in it. In round `r` a rank tells
/// the rank `2^r` above it. Each flag has one writer, so it needs no atomics; and barriers alternate between
/// two sets, so a late flag is never overwritten by the next.
struct Meeting {
  static constexpr int kRounds = 14;
  /// Written instead of a barrier's number by a rank that leaves the job.
  static constexpr std::uint64_t kDeparted = ~std::uint64_t{0};

  struct alignas(64) Flag {
    std::uint64_t number;
  };

  Flag entered;  ///< how many barriers this rank has entered
  Flag flags[2][kRounds];
};

struct Table {
  int rank;
  int size;
  // By `heap_index`.
  unsigned char* heaps[2];
  std::uint64_t heap_limits[2];  ///< 0 until the heap exists
  unsigned char* const* peers;   ///< at `2 * rank + heap`; null on the proxied path
  Ring* ring;
  Cursor* cursor;
  std::uint64_t* status;
  Meeting* world;
  std::uint64_t timeout_ns;
};

static_assert(sizeof(Cursor) == 512 && sizeof(Meeting) == 1856 && sizeof(Table) == 88);

/// A counter has a word for each agent that adds to it, and its value is their sum.
inline constexpr int kGpuWord = 0;  ///< for kernels on the direct path
inline constexpr int kCpuWord = 1;  ///< for the daemon, and in host memory for host threads too

FARHEAP_ANYWHERE constexpr int heap_index(Region heap) { return heap == Region::gpu_heap ? 1 : 0; }

FARHEAP_ANYWHERE bool is_rank(const Table& table, int rank) { return rank >= 0 && rank < table.size; }

/// The address of the caller's own `pointer`. It has no region unless all the bytes are within a heap's
/// range.
FARHEAP_ANYWHERE Address locate(const Table& table, const void* pointer, std::uint64_t bytes) {
  for (int heap = 1; heap >= 0; --heap) {
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(table.heaps[heap]);
    if (offset < table.heap_limits[heap] && bytes <= table.heap_limits[heap] - offset) {
      return {heap == 1 ? Region::gpu_heap : Region::host_heap, offset};
    }
  }
  return {Region::none, 0};
}

FARHEAP_ANYWHERE bool is_near(const Table& table, int rank) {
  return table.peers[2 * std::size_t(rank)] != nullptr;
}

/// Where `rank`'s memory at `address` is in this process, or null.
FARHEAP_ANYWHERE unsigned char* mapped(const Table& table, Address address, int rank) {
  unsigned char* base = table.peers[2 * std::size_t(rank) + heap_index(address.region)];
  return base == nullptr ? nullptr : base + address.offset;
}

}  // namespace farheap::impl
