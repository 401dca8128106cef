// Short cuts for the commonest operations of kernels: those on GPU memory that is mapped and aligned.
#pragma once

#include "farheap/impl/device/groups.cuh"

namespace farheap::impl {

/// Returns where a peer's GPU heap is mapped. The heap never moves once it is mapped, so the compiler may
/// hoist this load out of a loop, whose fences would make it miss the cache each time. A null result may be
/// out of date.
FARHEAP_INLINE unsigned char* last_seen_heap(unsigned char* const& field) {
  unsigned char* heap;
  asm("ld.global.nc.u64 %0, [%1];" : "=l"(heap) : "l"(__cvta_generic_to_global(&field)));
  return heap;
}

/// A word of a peer that the caller can access with plain instructions.
template <class Word>
struct DirectWord {
  bool exists;  ///< If this is false, the caller must take the general path.
  Word* word;
};

/// Finds the word at the same address on `rank`, if it is aligned, mapped, and in the GPU heap. With
/// `for_atomics`, the caller must also be allowed to apply atomics to it. The conditions are combined into
/// one branch, because a single thread pays for each branch.
template <class Word>
FARHEAP_INLINE DirectWord<Word> direct_word(const JobContext& context, Word* word, int rank,
                                            bool for_atomics = false) {
  const std::uint64_t offset =
      reinterpret_cast<std::uintptr_t>(word) - reinterpret_cast<std::uintptr_t>(context.heaps[1]);
  const Peer& peer = context.peers[is_rank(context, rank) ? rank : 0];
  unsigned char* heap = last_seen_heap(for_atomics ? peer.heap_for_atomics : peer.heaps[1]);
  const bool is_open = (context.live == nullptr) & is_rank(context, rank) & (heap != nullptr);
  const bool is_plain = (offset < context.heap_limits[1]) & (offset % sizeof(Word) == 0);
  return {(is_open & is_plain) != 0, reinterpret_cast<Word*>(heap + offset)};
}

/// Does a put or a get of whole 16-byte vectors between global memory and a mapped GPU heap. For any other
/// transfer it returns false, and the caller must take the general path.
template <class Group>
FARHEAP_INLINE bool try_plain_copy(Group group, const JobContext& context, farheap_transfer data, bool puts) {
  auto* remote = static_cast<uint4*>(puts ? data.to : const_cast<void*>(data.from));
  auto* local = static_cast<uint4*>(puts ? const_cast<void*>(data.from) : data.to);
  const auto [exists, peer_address] = direct_word(context, remote, data.rank);
  if (!exists || (reinterpret_cast<std::uintptr_t>(local) | data.bytes) % sizeof(uint4) != 0 ||
      !__isGlobal(local) || locate(context, remote, data.bytes).region == Region::none) {
    return false;
  }
  __builtin_assume(__isGlobal(peer_address));
  group.sync();
  copy_vectors<kLoadsInFlight>(puts ? peer_address : local, puts ? local : peer_address,
                               data.bytes / sizeof(uint4), {group.lane(), group.lanes()},
                               [](const uint4* one) { return *one; });
  group.sync();
  return true;
}

}  // namespace farheap::impl
