// A copy by a group of GPU threads, between any two addresses.
//
// A few blocks cannot hide memory latency by their number, so each thread issues several 16-byte loads before
// its first store. Eight is the most that leaves a kernel within the 64 registers of a 1,024-thread block.
#pragma once

#include "farheap/impl/ordering.hpp"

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

/// A group's threads in `parts` parts, which work on different items side by side. The thread's part has the
/// items `first`, `first + parts` and so on.
struct Partition {
  int first;
  int parts;
  Lanes lanes;  ///< Within the part.

  /// A part's size is a power of two, because a GPU takes long to divide. Threads that are left over get no
  /// item.
  static __device__ __forceinline__ Partition of(Lanes group, int items) {
    if (group.count == 1) return {0, 1, group};
    const int shift = max(__clz(items - 1) - __clz(static_cast<int>(group.count)) - 1, 0);
    const auto parts = static_cast<int>(group.count >> shift);
    const auto part = static_cast<int>(group.lane >> shift);
    return {part < parts ? part : items, parts, {group.lane & ((1U << shift) - 1), 1U << shift}};
  }
};

/// How far ahead of its loads a copy prefetches.
inline constexpr std::uint64_t kVectorsAhead = 2048;

/// Whether the kernel has too few threads to hide memory latency with its loads alone, and so should
/// prefetch. A larger kernel would lose by prefetching, because the prefetches compete with its loads.
__device__ __forceinline__ bool is_sparse(Lanes lanes) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  return lanes.count >= 32 && threads <= 256 && gridDim.y * gridDim.z == 1 && gridDim.x <= 8192 / 256;
}

/// Calls `store(i, load(i))` for each `i` below `count`. A thread makes `kInFlight` loads before it stores.
template <int kInFlight, class Load, class Store>
__device__ __forceinline__ void copy_each(unsigned count, Lanes lanes, Load load, Store store) {
#pragma unroll 1
  for (unsigned first = lanes.lane; first < count; first += kInFlight * lanes.count) {
    // Without an initial value, a value that is not always loaded would hold its registers in all the
    // function.
    decltype(load(0)) values[kInFlight]{};
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (const unsigned i = first + turn * lanes.count; i < count) values[turn] = load(i);
    }
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (const unsigned i = first + turn * lanes.count; i < count) store(i, values[turn]);
    }
  }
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
  copy_each<(kInFlight + 1) / 2>(
      static_cast<unsigned>(vectors % kTile), lanes, [&](unsigned i) { return load(from + tiled + i); },
      [&](unsigned i, uint4 value) { to[tiled + i] = value; });
}

/// One thread copies aligned vectors. It takes them in order, so that it uses each sector of the cache at
/// once.
template <int kInFlight>
__device__ __forceinline__ void copy_vectors_alone(uint4* to, const uint4* from, std::uint64_t vectors) {
  const uint4* end = from + vectors;
#pragma unroll 1
  for (; end - from >= kInFlight; from += kInFlight, to += kInFlight) {
    uint4 values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) values[i] = from[i];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) to[i] = values[i];
  }
#pragma unroll 1
  for (; from < end; ++from, ++to) *to = *from;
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

/// Whether both addresses and the length are multiples of the size of a `Unit`.
template <class Unit>
__device__ __forceinline__ bool is_made_of(const void* to, const void* from, std::uint64_t bytes) {
  const std::uintptr_t addresses =
      reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  return (addresses | bytes) % sizeof(Unit) == 0;
}

/// One thread copies as many `Unit`s as there are from the byte `done` on, if they are aligned. It returns
/// how many bytes are then done.
template <class Unit>
__device__ __forceinline__ unsigned copy_units(unsigned char* to, const unsigned char* from, unsigned bytes,
                                               unsigned done) {
  if (!is_made_of<Unit>(to, from, 0)) return done;
#pragma unroll 1
  for (; done + sizeof(Unit) <= bytes; done += sizeof(Unit))
    *reinterpret_cast<Unit*>(to + done) = *reinterpret_cast<const Unit*>(from + done);
  return done;
}

/// One thread makes a short copy. It uses the widest units that it can, because its accesses do not coalesce.
__device__ __forceinline__ void copy_alone(unsigned char* to, const unsigned char* from, unsigned bytes) {
  unsigned done = copy_units<std::uint64_t>(to, from, bytes, 0);
  done = copy_units<std::uint32_t>(to, from, bytes, done);
  done = copy_units<std::uint16_t>(to, from, bytes, done);
  copy_units<unsigned char>(to, from, bytes, done);
}

/// Copies all but the `body` bytes that follow the first `head`. That leaves fewer than 64.
__device__ __forceinline__ void copy_ends(unsigned char* to, const unsigned char* from, std::uint64_t bytes,
                                          unsigned head, std::uint64_t body, Lanes lanes) {
  const auto total = static_cast<unsigned>(bytes - body);
  if (lanes.count == 1) {
    copy_alone(to, from, head);
    copy_alone(to + head + body, from + head + body, total - head);
    return;
  }
  const auto offset_of = [&](unsigned i) { return i < head ? i : i + body; };
  copy_each<2>(
      total, lanes, [&](unsigned i) { return from[offset_of(i)]; },
      [&](unsigned i, unsigned char byte) { to[offset_of(i)] = byte; });
}

/// Makes a copy that is too short to be worth dividing into vectors and ends. Otherwise it returns false.
__device__ __forceinline__ bool try_copy_short(unsigned char* to, const unsigned char* from,
                                               std::uint64_t bytes, Lanes lanes) {
  constexpr unsigned kLongestAlone = 80;
  constexpr int kBytesInFlight = 4;
  if (lanes.count == 1) {
    if (bytes > kLongestAlone) return false;
    const unsigned done = copy_units<uint4>(to, from, static_cast<unsigned>(bytes), 0);
    copy_alone(to + done, from + done, static_cast<unsigned>(bytes) - done);
    return true;
  }
  if (bytes > kBytesInFlight * lanes.count || is_made_of<uint4>(to, from, bytes)) return false;
  copy_each<kBytesInFlight>(
      static_cast<unsigned>(bytes), lanes, [&](unsigned i) { return from[i]; },
      [&](unsigned i, unsigned char byte) { to[i] = byte; });
  return true;
}

/// Copies any number of bytes with any alignment. All but the ends are moved as 16-byte vectors.
template <int kInFlight>
FARHEAP_OUTLINE void copy_span(unsigned char* to, const unsigned char* from, std::uint64_t bytes,
                               Lanes lanes) {
  if (try_copy_short(to, from, bytes, lanes)) return;
  const auto skew = static_cast<unsigned>(
      (reinterpret_cast<std::uintptr_t>(from) - reinterpret_cast<std::uintptr_t>(to)) % 16);
  // A shifted copy reads the aligned vectors around its bytes, so it leaves enough to the ends to stay
  // inside.
  const auto to_aligned = static_cast<unsigned>(-reinterpret_cast<std::uintptr_t>(to) % 16);
  const unsigned least_head = to_aligned < skew ? to_aligned + 16 : to_aligned;
  const unsigned least_tail = (16 - skew) % 16;
  const std::uint64_t vectors = bytes < least_head + least_tail ? 0 : (bytes - least_head - least_tail) / 16;
  const unsigned head = vectors == 0 ? 0 : least_head;
  copy_ends(to, from, bytes, head, 16 * vectors, lanes);
  if (vectors == 0) return;

  auto* target = reinterpret_cast<uint4*>(to + head);
  const auto* source = reinterpret_cast<const uint4*>(from + head - skew);
  const unsigned bits = 8 * (skew % 4);
  if (skew == 0 && lanes.count == 1) return copy_vectors_alone<kInFlight>(target, source, vectors);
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
  if (bytes != sizeof(Word) || !is_made_of<Word>(to, from, 0)) return false;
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
