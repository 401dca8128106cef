// Everything that an operation needs to know about its job. Host threads have one context, and kernels have
// another. Kernels compile this in, so any change to it needs a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/ring.hpp"
#include "farheap/types/definitions.h"

namespace farheap::impl {

/// The state that a ring's producers share with each other. For kernels it is in GPU memory, where atomics
/// are fast.
struct ProducerState {
  alignas(128) Ticket reserved;  ///< The next ticket that will be handed out.
  // Cached copies of the ring's words, so that most operations need not read host memory.
  alignas(128) Ticket consumed;
  Ticket completed;
  std::uint64_t failed;
  /// Once this is not 0, a kernel's operation completes its commands before it returns.
  std::uint64_t is_synchronous;
  /// A lock that is held by the one GPU thread that polls the ring for all waiting threads. If thousands
  /// polled, they would saturate the bus.
  alignas(128) std::uint64_t polling;
  /// The last command for a rank of this node, which a direct store could overtake.
  alignas(128) Ticket last_same_node;
  Ticket fenced;  ///< One more than the ticket of the last fence.
};

/// Whether a kernel's atomics on a rank's GPU memory are atomic with those of that rank's own GPU.
enum class NativeAtomics : std::uint64_t {
  none,
  possible,
  refused,  ///< They are, but the rank's daemon keeps all words except counters to itself.
};

/// How this process reaches another rank.
struct Peer {
  unsigned char* heaps[2];  ///< by `heap_index`; null on the proxied path
  /// Null until the rank's daemon has let kernels apply atomics to its GPU heap, and then that heap. Whoever
  /// has asked the daemon writes this or the next field.
  unsigned char* heap_for_atomics;
  NativeAtomics native_atomics;
};

struct LiveList;
struct TeamTable;

/// A job as its operations see it. A context never changes while it is in use, so it may be copied.
struct JobContext {
  int rank;
  int size;
  // By `heap_index`.
  unsigned char* heaps[2];
  std::uint64_t heap_limits[2];  ///< 0 until the heap exists
  const Peer* peers;             ///< by rank
  Ring* ring;
  ProducerState* producer;
  std::uint64_t* status;
  const TeamTable* world;
  std::uint64_t timeout_ns;
  std::uint64_t job_tag;  ///< Tells this job's handles of registered memory from another job's.
  LiveList* live;         ///< null outside the checking mode
};

static_assert(sizeof(ProducerState) == 512 && sizeof(Peer) == 32 && sizeof(JobContext) == 104);

/// A context for kernels is directly followed by at least this many peers, which are zero beyond the last
/// rank.
inline constexpr unsigned kPeersAfterContext = 16;

/// A counter has a word for GPUs and one for CPUs, and its value is their sum.
inline constexpr int kGpuWord = 0;    ///< for kernels on the direct path
inline constexpr int kCpuWord = 1;    ///< for the daemon, and in host memory for host threads too
inline constexpr int kTakenWord = 2;  ///< not part of the sum: how much of it `take` has used up

/// Returns the index of a heap in the arrays of `Peer` and `JobContext`.
FARHEAP_ANYWHERE constexpr int heap_index(Region heap) { return heap == Region::gpu_heap ? 1 : 0; }

FARHEAP_ANYWHERE bool is_rank(const JobContext& context, int rank) {
  return rank >= 0 && rank < context.size;
}

/// Returns the address of the caller's own `pointer`. Its region is `none` unless all the bytes are within
/// one heap's address range.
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

/// Whether the rank is on this node. Its host heap is then mapped, and so is its GPU heap if the two GPUs
/// have peer access.
FARHEAP_ANYWHERE bool is_on_node(const JobContext& context, int rank) {
  return context.peers[rank].heaps[0] != nullptr;
}

/// Returns where `rank`'s memory at `address` is mapped in this process, or null if it is not.
FARHEAP_ANYWHERE unsigned char* mapped(const JobContext& context, Address address, int rank) {
  if (address.region != Region::host_heap && address.region != Region::gpu_heap) return nullptr;
  unsigned char* base = context.peers[rank].heaps[heap_index(address.region)];
  return base == nullptr ? nullptr : base + address.offset;
}

}  // namespace farheap::impl
