// All that an operation needs to know about its job. Host threads have one table and kernels another.
// A kernel's never changes, so it may be copied. Kernels compile this in, so it changes only by growing at
// its end, and that is a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/ring.hpp"
#include "farheap/types/definitions.h"

namespace farheap::impl {

/// What a ring's producers share among themselves. For kernels it is in GPU memory, where atomics are quick.
struct ProducerState {
  alignas(128) Ticket reserved;
  // Copies of the ring's words, which spare most operations a trip to host memory.
  alignas(128) Ticket consumed;
  Ticket completed;
  std::uint64_t failed;
  /// Held by the one GPU thread that is reading the ring for all that wait. Thousands would choke the bus.
  alignas(128) std::uint64_t polling;
  // Each of these is one more than a ticket.
  alignas(128) Ticket last_same_node;  ///< the last for a rank of this node, which a store could overtake
  Ticket last_relaxed;                 ///< the last that a later command could overtake
  Ticket fenced_relaxed;               ///< the value of `last_relaxed` when a fence was last queued
};

/// How this process reaches another rank.
struct Peer {
  unsigned char* heaps[2];       ///< by `heap_index`; null on the proxied path
  std::uint64_t native_atomics;  ///< whether our GPU's atomics on its GPU memory are atomic with its own
};

struct LiveList;
struct TeamTable;

struct JobContext {
  int rank;
  int size;
  // By `heap_index`.
  unsigned char* heaps[2];
  std::uint64_t heap_limits[2];  ///< 0 until the heap exists
  /// GPUs are the agent for atomics on the GPU heap from this offset on, and the owner's daemon below it.
  std::uint64_t gpu_agent_from;
  const Peer* peers;  ///< by rank
  Ring* ring;
  ProducerState* producer;
  std::uint64_t* status;
  const TeamTable* world;
  std::uint64_t timeout_ns;
  std::uint64_t job_tag;  ///< tells this job's handles of registered memory from another's
  LiveList* live;         ///< null outside the checking mode
};

static_assert(sizeof(ProducerState) == 512 && sizeof(Peer) == 24 && sizeof(JobContext) == 112);

/// A counter has a word for each agent that adds to it, and its value is their sum.
inline constexpr int kGpuWord = 0;    ///< for kernels on the direct path
inline constexpr int kCpuWord = 1;    ///< for the daemon, and in host memory for host threads too
inline constexpr int kTakenWord = 2;  ///< not part of the sum: how much of it `take` has used up

FARHEAP_ANYWHERE constexpr int heap_index(Region heap) { return heap == Region::gpu_heap ? 1 : 0; }

FARHEAP_ANYWHERE bool is_rank(const JobContext& context, int rank) {
  return rank >= 0 && rank < context.size;
}

/// The address of the caller's own `pointer`. It has no region unless all the bytes are within a heap's
/// range.
FARHEAP_ANYWHERE Address locate(const JobContext& context, const void* pointer, std::uint64_t bytes) {
  Address address;  // nvcc would load a constant one from global memory
  address.region = Region::none;
  address.offset = 0;
  for (int heap = 0; heap < 2; ++heap) {
    const std::uint64_t offset =
        reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(context.heaps[heap]);
    if (offset < context.heap_limits[heap] && bytes <= context.heap_limits[heap] - offset)
      address = {heap == 1 ? Region::gpu_heap : Region::host_heap, offset};
  }
  return address;
}

/// Whether the rank is on this node. Its host heap is then mapped, and its GPU heap if the two GPUs allow.
FARHEAP_ANYWHERE bool is_on_node(const JobContext& context, int rank) {
  return context.peers[rank].heaps[0] != nullptr;
}

/// Where `rank`'s memory at `address` is in this process, or null.
FARHEAP_ANYWHERE unsigned char* mapped(const JobContext& context, Address address, int rank) {
  if (address.region != Region::host_heap && address.region != Region::gpu_heap) return nullptr;
  unsigned char* base = context.peers[rank].heaps[heap_index(address.region)];
  return base == nullptr ? nullptr : base + address.offset;
}

}  // namespace farheap::impl
