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
  std::int64_t operand_offset = 0;  ///< It is added to each of `operands`.
  /// If `result` is null, the result goes to `result_offset` past each of these, which are aligned alike.
  unsigned char* const* results = nullptr;
  std::int64_t result_offset = 0;
  int result_count = 1;

  FARHEAP_ANYWHERE const unsigned char* operand(int index) const { return operands[index] + operand_offset; }
  FARHEAP_ANYWHERE unsigned char* place_of_result(int index) const {
    return result != nullptr ? result : results[index] + result_offset;
  }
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
template <class T, class Packed, bool kHasGroups, class Rows>
FARHEAP_INLINE void reduce_rows(const ReduceOp& op, unsigned count, Lanes lanes, Rows& rows) {
  using Row = Elements<T, Packed>;
  FARHEAP_ROLLED
  for (unsigned row = lanes.lane; row < count; row += lanes.count) {
    Accumulator<T, Row::kSize, kHasGroups> accumulator{};
    Row elements{};
    auto next = rows.load(row, 0);
    FARHEAP_ROLLED
    for (int operand = 0; operand < op.operands; ++operand) {
      const auto loaded = next;
      if (operand + 1 < op.operands) next = rows.load(row, operand + 1);
      elements = reinterpret<Row>(rows.take(row, operand, loaded));
      accumulator.add(op, operand, elements.values, elements.values);
    }
    rows.store(row, reinterpret<Packed>(elements));
  }
}

/// Does the same if `op.is_one_sum()`, with fewer instructions and more loads in flight.
template <class T, class Packed, class Rows>
FARHEAP_INLINE void sum_rows(const ReduceOp& op, unsigned count, Lanes lanes, Rows& rows) {
  constexpr int kInFlight = kLoadsInFlight / 2;
  using Row = Elements<T, Packed>;
  FARHEAP_ROLLED
  for (unsigned row = lanes.lane; row < count; row += lanes.count) {
    Accumulator<T, Row::kSize> accumulator;
    accumulator.start_sum();
    FARHEAP_ROLLED
    for (int first = 0; first < op.operands; first += kInFlight) {
      decltype(rows.load(0, 0)) loaded[kInFlight]{};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i == 0 || first + i < op.operands) loaded[i] = rows.load(row, first + i);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i == 0 || first + i < op.operands)
          accumulator.add_to_sum(op, reinterpret<Row>(rows.take(row, first + i, loaded[i])).values);
      }
    }
    Row sums;
    accumulator.finish_group(op, sums.values);
    rows.store(row, reinterpret<Packed>(sums));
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

/// More than eight elements would not fit the registers.
template <class T>
using PackedRow = std::conditional_t<sizeof(T) == 1, uint2, uint4>;

/// The rows of a part of a `Reduction`. Unless `kAreWhole`, a row that is not aligned, or is not whole, is
/// moved by its elements.
template <class T, bool kAreWhole>
struct RowsInMemory {
  using Packed = PackedRow<T>;
  using Row = Elements<T, Packed>;
  static constexpr unsigned kBytes = sizeof(Packed);

  const Reduction& reduction;
  std::uint64_t start;
  unsigned bytes;

  FARHEAP_INLINE bool is_whole(const void* place, unsigned row) const {
    return kAreWhole ||
           (kBytes * (row + 1) <= bytes && reinterpret_cast<std::uintptr_t>(place) % kBytes == 0);
  }
  FARHEAP_INLINE Packed load(unsigned row, int operand) const {
    const unsigned char* from = reduction.operand(operand) + start + kBytes * row;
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
    for (int index = 0; index < reduction.result_count; ++index) {
      unsigned char* to = reduction.place_of_result(index) + start + kBytes * row;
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

// These two reduce a part of a `Reduction`. Each has the registers to itself.
template <class T>
FARHEAP_OUTLINE void sum_whole_rows(const Reduction& reduction, std::uint64_t start, unsigned bytes,
                                    Lanes lanes) {
  const Reduction own = reduction;  // which no store can change
  RowsInMemory<T, true> rows{own, start, bytes};
  sum_rows<T, PackedRow<T>>(own.op, bytes / rows.kBytes, lanes, rows);
}
template <class T>
FARHEAP_OUTLINE void reduce_any_rows(const Reduction& reduction, std::uint64_t start, unsigned bytes,
                                     Lanes lanes) {
  RowsInMemory<T, false> rows{reduction, start, bytes};
  reduce_rows<T, PackedRow<T>, true>(reduction.op, (bytes + rows.kBytes - 1) / rows.kBytes, lanes, rows);
}

FARHEAP_INLINE bool is_aligned(const Reduction& reduction) {
  auto places = reinterpret_cast<std::uintptr_t>(reduction.place_of_result(0));
  FARHEAP_ROLLED
  for (int i = 0; i < reduction.op.operands; ++i)
    places |= reinterpret_cast<std::uintptr_t>(reduction.operand(i));
  return places % sizeof(uint4) == 0;
}

// A generic lambda would be shorter, but NVRTC takes one for host code.
struct ReduceInMemory {
  const Reduction& reduction;
  std::uint64_t start;
  unsigned bytes;
  bool is_sum_of_whole_rows;
  Lanes lanes;

  template <class T>
  FARHEAP_INLINE void operator()(T /*any*/) const {
    is_sum_of_whole_rows ? sum_whole_rows<T>(reduction, start, bytes, lanes)
                         : reduce_any_rows<T>(reduction, start, bytes, lanes);
  }
};

/// Each thread of the group does its share, and does not wait for the others.
template <class Caller>
FARHEAP_OUTLINE void reduce(Caller caller, const Reduction& reduction) {
  constexpr unsigned kMostBytes = 1 << 30;  // so that a row's offset fits one register
  const bool is_aligned_sum = reduction.op.is_one_sum() && is_aligned(reduction);
  FARHEAP_ROLLED
  for (std::uint64_t start = 0; start < reduction.bytes;) {
    auto bytes =
        static_cast<unsigned>(reduction.bytes - start < kMostBytes ? reduction.bytes - start : kMostBytes);
    const bool are_whole = is_aligned_sum && bytes >= sizeof(uint4);
    if (are_whole) bytes -= bytes % sizeof(uint4);
    // The last thread has the fewest rows, so it takes what is left after them.
    const unsigned lane = is_aligned_sum && !are_whole ? caller.lanes() - 1 - caller.lane() : caller.lane();
    with_element_type(reduction.op.type,
                      ReduceInMemory{reduction, start, bytes, are_whole, {lane, caller.lanes()}});
    start += bytes;
  }
}

#else

template <class Caller>
void reduce(Caller caller, const Reduction& reduction) {
  caller.reduce(reduction);
}

#endif

}  // namespace farheap::impl
