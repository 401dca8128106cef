// The copies of the direct path. They spend code at each call site to spare short and aligned copies a call.
// More code here would take a kernel with many calls past the 64 registers that 1,024 threads allow.
#pragma once

#include "farheap/impl/device/groups.cuh"

namespace farheap::impl {

/// Copies if each thread has at most one aligned `Unit` to move. Otherwise it returns false.
template <class Unit>
FARHEAP_INLINE bool try_copy_in_one_step(void* to, const void* from, std::uint64_t bytes, Lanes lanes) {
  if (bytes > sizeof(Unit) * lanes.count || !is_made_of<Unit>(to, from, bytes)) return false;
  if (sizeof(Unit) * lanes.lane < bytes)
    static_cast<Unit*>(to)[lanes.lane] = static_cast<const Unit*>(from)[lanes.lane];
  return true;
}

/// Like `copy_bytes`, but it makes the shortest copies without a call, which would take longer than they do.
template <int kInFlight>
FARHEAP_INLINE void copy_bytes_inline(void* to, const void* from, std::uint64_t bytes, Lanes lanes) {
  if (try_copy_word<std::uint64_t>(to, from, bytes, lanes) ||
      try_copy_word<std::uint32_t>(to, from, bytes, lanes) ||
      try_copy_in_one_step<unsigned char>(to, from, bytes, lanes) ||
      try_copy_in_one_step<uint4>(to, from, bytes, lanes)) {
    return;
  }
  copy_span<kInFlight>(static_cast<unsigned char*>(to), static_cast<const unsigned char*>(from), bytes,
                       lanes);
}

/// Copies between the local buffer and mapped memory, with the group synchronised before and after. A call
/// saves registers in memory, which for a short share is as much again as a thread has to copy. So a warp or
/// a block copies whole vectors inline.
template <class Group>
FARHEAP_INLINE void copy_direct(Group group, void* to, const void* from, std::uint64_t bytes) {
  const Lanes lanes{group.lane(), group.lanes()};
  group.sync();
  if (!std::is_same_v<Group, Thread> && is_made_of<uint4>(to, from, bytes)) {
    copy_vectors<kLoadsInFlight>(static_cast<uint4*>(to), static_cast<const uint4*>(from),
                                 bytes / sizeof(uint4), lanes, [](const uint4* one) { return *one; });
  } else {
    copy_bytes_inline<kLoadsInFlight>(to, from, bytes, lanes);
  }
  group.sync();
}

}  // namespace farheap::impl
