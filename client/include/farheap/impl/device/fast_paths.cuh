// Short cuts for the commonest operations of kernels: those on GPU memory that is mapped. A short cut does
// either all of an operation or none of it, and then the caller takes the general path.
//
// A single thread pays for each branch and each load that depends on another. So the conditions are combined
// into one branch, and every address is found before the first barrier or fence.
#pragma once

#include "farheap/impl/device/inline_copy.cuh"
#include "farheap/impl/rma/batches.hpp"

namespace farheap::impl {

/// Returns the word of `rank`'s `Peer` to which `field(peer)` points, or 0 if the job has no such rank. A
/// word never changes once it is set, but a 0 may be out of date.
///
/// A wait or a fence empties the cache, so the next operation pays in full for each load that depends on
/// another. The first peers are therefore found without reading the context. In constant memory they stay
/// cached, but are only a copy.
template <class Field>
FARHEAP_INLINE std::uint64_t last_seen(const JobContext& context, int rank, Field field) {
  const auto index = static_cast<unsigned>(rank);
  if (index < kPeersAfterContext) {
    const auto word = reinterpret<std::uint64_t>(*field(reinterpret_cast<const Peer*>(&context + 1)[index]));
    if (!__isConstant(&context) || word != 0) return word;
  }
  // The compiler may hoist this out of a loop, and out of a branch, so it includes its own condition.
  std::uint64_t word;
  asm("{ .reg .pred valid; setp.lt.u32 valid, %2, %3; mov.u64 %0, 0; @valid ld.global.nc.u64 %0, [%1]; }"
      : "=&l"(word)
      : "l"(__cvta_generic_to_global(field(context.peers[index]))), "r"(index), "r"(context.size));
  return word;
}

/// Returns the offset of `pointer` in the caller's GPU heap. It is beyond the heap for any other pointer.
FARHEAP_INLINE std::uint64_t gpu_offset(const JobContext& context, const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(context.heaps[1]);
}

/// Memory of a peer that the caller can access with plain instructions.
template <class T>
struct Direct {
  bool exists;  ///< If this is false, the caller must take the general path.
  T* address;
};

/// Finds the bytes at the same address on `rank`, if they are in the GPU heap and mapped.
FARHEAP_INLINE Direct<void> direct_bytes(const JobContext& context, const void* pointer, std::uint64_t bytes,
                                         int rank) {
  auto* heap = reinterpret_cast<unsigned char*>(
      last_seen(context, rank, [](const Peer& peer) { return &peer.heaps[1]; }));
  const std::uint64_t offset = gpu_offset(context, pointer);
  const std::uint64_t limit = context.heap_limits[1];
  const bool is_open = (context.live == nullptr) & (heap != nullptr);
  const bool fits = (offset < limit) & (bytes <= limit - offset);
  return {(is_open & fits) != 0, heap + offset};
}

/// Like `direct_bytes`, for one word, which must be aligned.
template <class Word>
FARHEAP_INLINE Direct<Word> direct_word(const JobContext& context, Word* word, int rank) {
  const auto [exists, address] = direct_bytes(context, word, 0, rank);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(word) % sizeof(Word) == 0;
  return {(exists & is_aligned) != 0, static_cast<Word*>(address)};
}

/// Whether kernels apply this atomic to `rank`'s GPU heap themselves. It may return false where `native_word`
/// finds that they do, but never the reverse.
FARHEAP_INLINE bool has_native_atomics(const JobContext& context, const Atomic& atomic, int rank) {
  if (atomic.op == Operator::count)
    return last_seen(context, rank, [](const Peer& peer) { return &peer.native_atomics; }) != 0;
  return last_seen(context, rank, [](const Peer& peer) { return &peer.heap_for_atomics; }) != 0;
}

/// Like `direct_word`, for the word to which the caller itself may apply `atomic`.
FARHEAP_INLINE Direct<void> direct_atomic(const JobContext& context, const Atomic& atomic, int rank) {
  static_assert(kGpuWord == 0);
  const auto [exists, address] = direct_bytes(context, atomic.word, 0, rank);
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(atomic.word) % atomic.width == 0;
  return {(exists & is_aligned & has_native_atomics(context, atomic, rank)) != 0, address};
}

/// Tells the compiler that a mapped address is in global memory, which has quicker instructions.
FARHEAP_INLINE void* as_global(void* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Does a put, if its destination is mapped.
template <class Group>
FARHEAP_INLINE bool try_direct_put(Group group, const JobContext& context, const farheap_transfer& data) {
  const auto [exists, to] = direct_bytes(context, data.to, data.bytes, data.rank);
  if (exists) copy_direct(group, as_global(to), data.from, data.bytes);
  return exists;
}

/// Does a put and then a signal, if the caller can do both itself.
template <class Group>
FARHEAP_INLINE bool try_direct_put(Group group, const JobContext& context, const farheap_transfer& data,
                                   const Atomic& signal) {
  const Direct<void> to = direct_bytes(context, data.to, data.bytes, data.rank);
  const Direct<void> word = direct_atomic(context, signal, data.rank);
  const bool can_put = to.exists | (data.bytes == 0);
  const bool can_signal = word.exists & (signal.op != Operator::compare_swap);
  // The threads vote, because the permission for atomics can arrive between their loads.
  if (!group.all(can_put & can_signal)) return false;
  if (data.bytes > 0) copy_direct(group, as_global(to.address), data.from, data.bytes);
  if (group.lane() == 0) group.signal(as_global(word.address), signal);
  return true;
}

/// Does a get, if its source is mapped.
template <class Group>
FARHEAP_INLINE bool try_direct_get(Group group, const JobContext& context, const farheap_transfer& data) {
  const auto [exists, from] = direct_bytes(context, data.from, data.bytes, data.rank);
  if (exists) copy_direct(group, data.to, as_global(from), data.bytes);
  return exists;
}

/// Does the transfers `at(0)` to `at(count - 1)`, if all are mapped and none is long. The group divides
/// itself into parts that each copy one transfer at a time, so that many transfers are in flight together.
template <class Group, class At>
FARHEAP_INLINE bool try_direct_transfers(Group group, const JobContext& context, std::uint64_t count,
                                         bool puts, At at) {
  // A longer transfer could leave one part at work long after the others.
  constexpr std::uint64_t kLongest = 64 << 10;
  const auto find_remote = [&](const farheap_transfer& data) {
    return direct_bytes(context, puts ? data.to : data.from, data.bytes, data.rank);
  };
  group.sync();
  bool are_mapped = true;
  std::uint64_t longest = 0;
  for (std::uint64_t i = group.lane(); i < count; i += group.lanes()) {
    const farheap_transfer data = at(i);
    are_mapped &= find_remote(data).exists;
    longest = data.bytes > longest ? data.bytes : longest;
  }
  if (!group.all(are_mapped && longest <= kLongest)) return false;

  // A part is wide enough for its accesses to coalesce, and wider if threads would otherwise be idle.
  unsigned width = group.all(longest <= 32) ? 1 : group.all(longest <= 2048) ? 8 : 32;
  while (width > group.lanes()) width /= 2;
  while (count > 0 && 2 * width * count <= group.lanes()) width *= 2;
  const unsigned shift = __ffs(width) - 1;
  const unsigned parts = group.lanes() >> shift;
  const unsigned part = group.lane() >> shift;
  const Lanes lanes{group.lane() & (width - 1), width};
  for (std::uint64_t i = part; i < count && part < parts; i += parts) {
    const farheap_transfer data = at(i);
    void* remote = as_global(find_remote(data).address);
    copy_bytes_inline<kLoadsInFlight>(puts ? remote : data.to, puts ? data.from : remote, data.bytes, lanes);
  }
  group.sync();
  return true;
}

// These three try the short cut, and then take the general path.

template <class Group, class... Signal>
FARHEAP_INLINE bool put_in_kernel(Group group, const JobContext& context, const Copy& copy,
                                  Signal... signal) {
  return try_direct_put(group, context, {copy.to, copy.from, copy.bytes, copy.rank}, signal...) ||
         put(group, context, copy, signal...);
}

template <class Group>
FARHEAP_INLINE bool get_in_kernel(Group group, const JobContext& context, const Copy& copy) {
  return try_direct_get(group, context, {copy.to, copy.from, copy.bytes, copy.rank}) ||
         get(group, context, copy);
}

template <class Group, class At>
FARHEAP_INLINE bool transfer_in_kernel(Group group, const JobContext& context, std::uint64_t count, bool puts,
                                       At at) {
  return try_direct_transfers(group, context, count, puts, at) ||
         transfer_each(group, context, count, puts, at);
}

}  // namespace farheap::impl
