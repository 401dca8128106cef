// A copy by a group of GPU threads, between any two addresses.
//
// A few blocks cannot hide memory latency by their number, so each thread issues several 16-byte loads before
// its first store. Eight is the most that leaves a kernel within the 64 registers of a 1,024-thread block.
#pragma once

#include "farheap/impl/rma/ordering.hpp"

namespace farheap::impl {

#if defined(FARHEAP_REGISTERS) && FARHEAP_REGISTERS < 64
inline constexpr int kLoadsInFlight = 4;
#else
inline constexpr int kLoadsInFlight = 8;
#endif

/// A thread's index in its group, and the size of the group.
struct Lanes {
  unsigned lane;
  unsigned count;
};

/// How far ahead of its loads a copy prefetches.
inline constexpr std::uint64_t kVectorsAhead = 2048;

/// Whether the kernel has too few threads to hide memory latency with its loads alone, and so should
/// prefetch. A larger kernel would lose by prefetching, because the prefetches compete with its loads.
__device__ __forceinline__ bool is_sparse(Lanes lanes) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  return lanes.count >= 32 && threads <= 256 && gridDim.y * gridDim.z == 1 && gridDim.x <= 8192 / 256;
}

/// `load(from + i)` gives the value of `to[i]`. A warp moves tiles of `kInFlight` rows of 32 vectors, so that
/// a thread's addresses differ by constants and take no registers.
template <int kInFlight, class Load>
__device__ __forceinline__ void copy_vectors(uint4* to, const uint4* from, std::uint64_t vectors, Lanes lanes,
                                             Load load) {
  constexpr std::uint64_t kTile = 32 * kInFlight;
  const std::uint64_t tiled = vectors / kTile * kTile;
  const bool prefetches = is_sparse(lanes);
#pragma unroll 1
  for (std::uint64_t column = lanes.lane; column < tiled / kInFlight; column += lanes.count) {
    if (const std::uint64_t later = column * kInFlight + kVectorsAhead; prefetches && later < tiled)
      asm volatile("prefetch.L2 [%0];" ::"l"(from + later));
    const std::uint64_t top = column / 32 * kTile + column % 32;
    uint4 values[kInFlight];
#pragma unroll
    for (int row = 0; row < kInFlight; ++row) values[row] = load(from + top + 32 * row);
#pragma unroll
    for (int row = 0; row < kInFlight; ++row) to[top + 32 * row] = values[row];
  }
#pragma unroll 1
  for (std::uint64_t i = tiled + lanes.lane; i < vectors; i += lanes.count) to[i] = load(from + i);
}

/// Copies vectors that start `kWords` words and `bits` bits into `from[i]`, by shifting aligned loads.
template <int kInFlight, int kWords>
__device__ __forceinline__ void copy_shifted(uint4* to, const uint4* from, unsigned bits,
                                             std::uint64_t vectors, Lanes lanes) {
  copy_vectors<kInFlight / 2>(to, from, vectors, lanes, [=](const uint4* pair) {
    const uint4 low = pair[0];
    const uint4 high = pair[1];
    const unsigned w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    return make_uint4(__funnelshift_r(w[kWords], w[kWords + 1], bits),
                      __funnelshift_r(w[kWords + 1], w[kWords + 2], bits),
                      __funnelshift_r(w[kWords + 2], w[kWords + 3], bits),
                      __funnelshift_r(w[kWords + 3], w[kWords + 4], bits));
  });
}

/// Copies one `Unit` at a time. Both pointers and `bytes` must be multiples of its size.
template <class Unit>
__device__ __forceinline__ void copy_units(unsigned char* to, const unsigned char* from, unsigned bytes,
                                           Lanes lanes) {
#pragma unroll 1
  for (unsigned i = lanes.lane; i < bytes / sizeof(Unit); i += lanes.count) {
    reinterpret_cast<Unit*>(to)[i] = reinterpret_cast<const Unit*>(from)[i];
  }
}

/// Copies the unaligned start or end of a copy, which is shorter than 64 bytes.
__device__ __forceinline__ void copy_short(unsigned char* to, const unsigned char* from, unsigned bytes,
                                           Lanes lanes) {
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) | bytes) % 4 == 0) {
    copy_units<std::uint32_t>(to, from, bytes, lanes);
  } else {
    copy_units<unsigned char>(to, from, bytes, lanes);
  }
}

/// Copies any number of bytes with any alignment. All but the ends are moved as 16-byte vectors.
template <int kInFlight>
FARHEAP_OUTLINE void copy_span(unsigned char* to, const unsigned char* from, std::uint64_t bytes,
                               Lanes lanes) {
  const auto skew = static_cast<unsigned>(
      (reinterpret_cast<std::uintptr_t>(from) - reinterpret_cast<std::uintptr_t>(to)) % 16);
  // A shifted copy reads up to a vector to either side, so it leaves that much to the ends.
  const unsigned margin = skew == 0 ? 0 : 16;
  const unsigned head = static_cast<unsigned>(-reinterpret_cast<std::uintptr_t>(to) % 16) + margin;
  if (bytes < head + margin + 16) return copy_short(to, from, static_cast<unsigned>(bytes), lanes);

  const std::uint64_t vectors = (bytes - head - margin) / 16;
  const std::uint64_t tail = head + 16 * vectors;
  copy_short(to, from, head, lanes);
  copy_short(to + tail, from + tail, static_cast<unsigned>(bytes - tail), lanes);

  auto* target = reinterpret_cast<uint4*>(to + head);
  const auto* source = reinterpret_cast<const uint4*>(from + head - skew);
  const unsigned bits = 8 * (skew % 4);
  if (skew == 0)
    return copy_vectors<kInFlight>(target, source, vectors, lanes, [](const uint4* one) { return *one; });
  if (skew < 4) return copy_shifted<kInFlight, 0>(target, source, bits, vectors, lanes);
  if (skew < 8) return copy_shifted<kInFlight, 1>(target, source, bits, vectors, lanes);
  if (skew < 12) return copy_shifted<kInFlight, 2>(target, source, bits, vectors, lanes);
  copy_shifted<kInFlight, 3>(target, source, bits, vectors, lanes);
}

/// Copies with one volatile load and store if the bytes are exactly one aligned `Word`. Otherwise it returns
/// false.
template <class Word>
__device__ __forceinline__ bool try_copy_word(void* to, const void* from, std::uint64_t bytes, Lanes lanes) {
  const std::uintptr_t addresses =
      reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if (bytes != sizeof(Word) || addresses % sizeof(Word) != 0) return false;
  if (lanes.lane == 0) *static_cast<volatile Word*>(to) = *static_cast<const volatile Word*>(from);
  return true;
}

/// Copies between any two addresses. An aligned word is moved whole and bypasses the caches, because another
/// rank may be polling or changing it.
template <int kInFlight>
__device__ __forceinline__ void copy_bytes(void* to, const void* from, std::uint64_t bytes, Lanes lanes) {
  if (try_copy_word<std::uint64_t>(to, from, bytes, lanes) ||
      try_copy_word<std::uint32_t>(to, from, bytes, lanes))
    return;
  copy_span<kInFlight>(static_cast<unsigned char*>(to), static_cast<const unsigned char*>(from), bytes,
                       lanes);
}

}  // namespace farheap::impl
