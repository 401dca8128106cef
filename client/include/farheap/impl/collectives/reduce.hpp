// Reduces operands that lie in memory. Kernels do it with the code here, and host threads with the library's.
#pragma once

#include "farheap/impl/collectives/accumulator.hpp"
#include "farheap/impl/collectives/workspace.hpp"

#ifdef __CUDACC__
#include "farheap/impl/rma/copy.cuh"
#endif

namespace farheap::impl {

/// Arrays of `bytes` each, which are aligned for their type. A result may be the same array as an operand.
struct Reduction {
  ReduceOp op;
  std::uint64_t bytes;
  unsigned char* result;
  const unsigned char* const* operands;
  /// Further places for the same result.
  unsigned char* const* copies = nullptr;
  int copy_count = 0;
};

#ifdef __CUDACC__

/// The elements of one operand that a thread loads at a time.
template <class T, class Packed>
struct Elements {
  static constexpr int kSize = sizeof(Packed) / sizeof(T);

  T values[kSize];
};

/// The threads of a group reduce rows of type `Packed`. `rows` has the methods `load(row, operand)`, which
/// starts a load, `take(row, operand, loaded)`, which returns its `Packed`, and `store(row, result)`.
///
/// A thread has four loads in flight, which are of several rows if there are few operands.
template <class T, class Packed, bool kHasGroups, class Rows>
FARHEAP_INLINE void reduce_rows(const ReduceOp& op, unsigned count, Lanes lanes, Rows& rows) {
  constexpr int kInFlight = 4;
  using Row = Elements<T, Packed>;
  const auto advance = [&](unsigned& row, int& operand) {
    if (++operand < op.operands) return;
    operand = 0;
    row += lanes.count;
  };
  Accumulator<T, Row::kSize, kHasGroups> accumulator{};
  int operand = 0;
  FARHEAP_ROLLED
  for (unsigned row = lanes.lane; row < count;) {
    decltype(rows.load(0, 0)) loaded[kInFlight]{};
    unsigned next_row = row;
    int next_operand = operand;
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      if (next_row < count) loaded[turn] = rows.load(next_row, next_operand);
      advance(next_row, next_operand);
    }
    // One copy of this loop's body is all that the instruction cache has room for.
    FARHEAP_ROLLED
    for (int turn = 0; turn < kInFlight && row < count; ++turn) {
      Row elements = reinterpret<Row>(rows.take(row, operand, loaded[0]));
      accumulator.add(op, operand, elements.values, elements.values);
      if (operand == op.operands - 1) rows.store(row, reinterpret<Packed>(elements));
      advance(row, operand);
#pragma unroll
      for (int i = 1; i < kInFlight; ++i) loaded[i - 1] = loaded[i];
    }
  }
}

/// These two load past the L1 cache, which holds the lists of operands and results.
FARHEAP_INLINE void load_past_cache(uint4& to, const void* from) {
  asm volatile("ld.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
               : "l"(from)
               : "memory");
}
FARHEAP_INLINE void load_past_cache(uint2& to, const void* from) {
  asm volatile("ld.cg.v2.u32 {%0, %1}, [%2];" : "=r"(to.x), "=r"(to.y) : "l"(from) : "memory");
}

/// The rows of a part of a `Reduction`. A row that is not aligned, or is not whole, is moved by its elements.
template <class T>
struct RowsInMemory {
  /// More than eight elements would not fit the registers.
  using Packed = std::conditional_t<sizeof(T) == 1, uint2, uint4>;
  using Row = Elements<T, Packed>;
  static constexpr unsigned kBytes = sizeof(Packed);

  const Reduction& reduction;
  std::uint64_t start;
  unsigned bytes;

  FARHEAP_INLINE bool is_whole(const void* place, unsigned row) const {
    return kBytes * (row + 1) <= bytes && reinterpret_cast<std::uintptr_t>(place) % kBytes == 0;
  }
  FARHEAP_INLINE Packed load(unsigned row, int operand) const {
    const unsigned char* from = reduction.operands[operand] + start + kBytes * row;
    Packed packed;
    if (is_whole(from, row)) {
      load_past_cache(packed, from);
      return packed;
    }
    Row elements{};
#pragma unroll
    for (unsigned i = 0; i < Row::kSize; ++i) {
      if (kBytes * row + i * sizeof(T) < bytes) elements.values[i] = reinterpret_cast<const T*>(from)[i];
    }
    return reinterpret<Packed>(elements);
  }
  FARHEAP_INLINE Packed take(unsigned, int, Packed loaded) const { return loaded; }
  FARHEAP_INLINE void store(unsigned row, Packed packed) const {
    FARHEAP_ROLLED
    for (int copy = -1; copy < reduction.copy_count; ++copy) {
      unsigned char* to = (copy < 0 ? reduction.result : reduction.copies[copy]) + start + kBytes * row;
      if (is_whole(to, row)) {
        *reinterpret_cast<Packed*>(to) = packed;
        continue;
      }
#pragma unroll
      for (unsigned i = 0; i < Row::kSize; ++i) {
        if (kBytes * row + i * sizeof(T) < bytes)
          reinterpret_cast<T*>(to)[i] = reinterpret<Row>(packed).values[i];
      }
    }
  }
};

template <class T>
FARHEAP_OUTLINE void reduce_as(const Reduction& reduction, Lanes lanes) {
  using Rows = RowsInMemory<T>;
  constexpr std::uint64_t kMostBytes = 1 << 30;  // so that a row's offset fits one register
  const ReduceOp op = reduction.op;
  FARHEAP_ROLLED
  for (std::uint64_t start = 0; start < reduction.bytes; start += kMostBytes) {
    const auto bytes =
        static_cast<unsigned>(reduction.bytes - start < kMostBytes ? reduction.bytes - start : kMostBytes);
    Rows rows{reduction, start, bytes};
    reduce_rows<T, typename Rows::Packed, true>(op, (bytes + Rows::kBytes - 1) / Rows::kBytes, lanes, rows);
  }
}

// A generic lambda would be shorter, but NVRTC takes one for host code.
struct ReduceInMemory {
  const Reduction& reduction;
  Lanes lanes;

  template <class T>
  FARHEAP_INLINE void operator()(T /*any*/) const {
    reduce_as<T>(reduction, lanes);
  }
};

/// Each thread of the group does its share, and does not wait for the others.
template <class Caller>
FARHEAP_OUTLINE void reduce(Caller caller, const Reduction& reduction) {
  with_element_type(reduction.op.type, ReduceInMemory{reduction, {caller.lane(), caller.lanes()}});
}

#else

template <class Caller>
void reduce(Caller caller, const Reduction& reduction) {
  caller.reduce(reduction);
}

#endif

}  // namespace farheap::impl
