// The arithmetic of reductions. Operands are combined in a fixed order: within each node by rank, rounding
// the result to the element type, and then across nodes. Every algorithm and processor does just this, so all
// give the same bits. The 16-bit floats are computed as `float` in between.
#pragma once

#include "farheap/impl/ordering.hpp"
#include "farheap/impl/table.hpp"
#include "farheap/types.hpp"

namespace farheap::impl {

/// `operands` arrays of `count` elements, to be reduced into `to`.
struct Fold {
  unsigned char* to;
  std::uint64_t count;
  int operands;
  /// Operand `i` is `ranks[i]`'s twin of `from`, or if `ranks` is null it is at `from + i * stride`.
  const unsigned char* from;
  const int* ranks;
  std::uint64_t stride;
  /// Running totals of the operands of each node, or null if they are one group.
  const int* group_starts;
  /// Whether the result goes to each of `ranks`' twins of `to`.
  bool is_for_all = false;
};

/// For a type that is known only at run time.
struct AnyType {};

template <class T>
FARHEAP_INLINE auto widen(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return to_float(value);
  }
}

template <class T, class Wide>
FARHEAP_INLINE T narrow(Wide value) {
  if constexpr (std::is_same_v<T, Half>) {
    return to_half(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(value);
  } else {
    return value;
  }
}

/// What one thread loads, computes with and stores at a time.
template <class T, int kBytes>
struct alignas(16) Tile {
  static constexpr int kSize = kBytes / sizeof(T);
  using Row = Tile<T, 16>;
  using Wide = decltype(widen(T()));
  /// Integers wrap around.
  using Ring = std::conditional_t<std::is_integral_v<T>,
                                  std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>, Wide>;

  T values[kSize];

  static FARHEAP_INLINE bool is_whole(const void* place, std::uint64_t count) {
    return count >= kSize && reinterpret_cast<std::uintptr_t>(place) % 16 == 0;
  }
  static FARHEAP_INLINE Tile load(const unsigned char* from, std::uint64_t count) {
    if (is_whole(from, count)) return *reinterpret_cast<const Tile*>(from);
    Tile tile{};
    for (unsigned k = 0; k < kSize; ++k) {
      if (k < count) tile.values[k] = reinterpret_cast<const T*>(from)[k];
    }
    return tile;
  }
  FARHEAP_INLINE void store(unsigned char* to, std::uint64_t count) const {
    if (is_whole(to, count)) {
      *reinterpret_cast<Tile*>(to) = *this;
      return;
    }
    for (unsigned k = 0; k < kSize; ++k) {
      if (k < count) reinterpret_cast<T*>(to)[k] = values[k];
    }
  }

  // These two take it as rows of 16 aligned bytes, which are `pitch` apart.
  static FARHEAP_INLINE Tile load_rows(const unsigned char* from, std::uint64_t pitch) {
    Tile tile;
    for (int k = 0; k < kSize; k += Row::kSize, from += pitch) {
      const Row row = *reinterpret_cast<const Row*>(from);
      for (int i = 0; i < Row::kSize; ++i) tile.values[k + i] = row.values[i];
    }
    return tile;
  }
  FARHEAP_INLINE void store_rows(unsigned char* to, std::uint64_t pitch) const {
    for (int k = 0; k < kSize; k += Row::kSize, to += pitch) {
      Row row;
      for (int i = 0; i < Row::kSize; ++i) row.values[i] = values[k + i];
      *reinterpret_cast<Row*>(to) = row;
    }
  }

  static FARHEAP_INLINE Tile rounded(const Wide* sums) {
    Tile tile{};
    for (int k = 0; k < kSize; ++k) tile.values[k] = narrow<T>(sums[k]);
    return tile;
  }

  template <class Combine>
  FARHEAP_INLINE void each(Wide* sums, Combine combine) const {
    for (int k = 0; k < kSize; ++k) sums[k] = static_cast<Wide>(combine(sums[k], widen(values[k])));
  }

  FARHEAP_INLINE void combine_into(Wide* sums, farheap_reduce reduce, bool is_first) const {
    if (is_first) return each(sums, [](Wide, Wide b) { return b; });
    if (reduce == FARHEAP_SUM)
      return each(sums, [](Wide a, Wide b) { return static_cast<Ring>(a) + static_cast<Ring>(b); });
    if (reduce == FARHEAP_PRODUCT)
      return each(sums, [](Wide a, Wide b) { return static_cast<Ring>(a) * static_cast<Ring>(b); });
    if (reduce == FARHEAP_MIN) return each(sums, [](Wide a, Wide b) { return b < a ? b : a; });
    if (reduce == FARHEAP_MAX) return each(sums, [](Wide a, Wide b) { return b > a ? b : a; });
    if constexpr (std::is_integral_v<T>) {
      if (reduce == FARHEAP_AND) return each(sums, [](Wide a, Wide b) { return a & b; });
      if (reduce == FARHEAP_OR) return each(sums, [](Wide a, Wide b) { return a | b; });
      each(sums, [](Wide a, Wide b) { return a ^ b; });
    }
  }
};

/// Where the arrays of a fold are.
struct Arrays {
  const Table& table;
  const Fold& fold;
  Address from;
  Address to;

  FARHEAP_INLINE Arrays(const Table& its_table, const Fold& its_fold)
      : table(its_table), fold(its_fold), from(locate(table, fold.from, 1)), to(locate(table, fold.to, 1)) {}

  FARHEAP_INLINE const unsigned char* operand(int index) const {
    return fold.ranks != nullptr ? mapped(table, from, fold.ranks[index]) : fold.from + index * fold.stride;
  }
  FARHEAP_INLINE int results() const { return fold.is_for_all ? fold.operands : 1; }
  FARHEAP_INLINE unsigned char* result(int index) const {
    return fold.is_for_all ? mapped(table, to, fold.ranks[index]) : fold.to;
  }
};

/// Does the most of a long fold of one group, and returns how many elements that was. A GPU thread has up to
/// four rows in flight, and finds each array once for them all.
template <class T, class Caller>
FARHEAP_OUTLINE std::uint64_t fold_bulk(Caller caller, const Table& table, const Fold& fold,
                                        farheap_reduce reduce) {
  using Piece = Tile<T, Caller::kOnGpu ? 16 * (sizeof(T) < 4 ? sizeof(T) : 4) : Caller::kTileBytes>;
  const Arrays arrays(table, fold);
  const std::uint64_t pitch = std::uint64_t{16} * caller.lanes();
  const std::uint64_t step = sizeof(Piece) * caller.lanes();
  std::uint64_t done = 0;
  for (; done + step <= fold.count * sizeof(T); done += step) {
    const std::uint64_t start = done + std::uint64_t{16} * caller.lane();
    typename Piece::Wide sums[Piece::kSize]{};
    for (int i = 0; i < fold.operands; ++i)
      Piece::load_rows(arrays.operand(i) + start, pitch).combine_into(sums, reduce, i == 0);
    const Piece result = Piece::rounded(sums);
    for (int i = 0; i < arrays.results(); ++i) result.store_rows(arrays.result(i) + start, pitch);
  }
  return done / sizeof(T);
}

/// A program's own kernel has no registers to spare for `kInBulk`.
template <class T, bool kInBulk, class Caller>
FARHEAP_OUTLINE void fold_as(Caller caller, const Table& table, const Fold& fold, farheap_reduce reduce) {
  using Piece = Tile<T, Caller::kTileBytes>;
  constexpr std::uint64_t kSize = Piece::kSize;
  std::uint64_t done = 0;
  if constexpr (kInBulk) {
    const std::uintptr_t places =
        reinterpret_cast<std::uintptr_t>(fold.from) | reinterpret_cast<std::uintptr_t>(fold.to) | fold.stride;
    if (fold.group_starts == nullptr && places % 16 == 0) done = fold_bulk<T>(caller, table, fold, reduce);
  }
  const Arrays arrays(table, fold);
  for (std::uint64_t start = done + caller.lane() * kSize; start < fold.count;
       start += caller.lanes() * kSize) {
    typename Piece::Wide total[kSize]{};
    typename Piece::Wide partial[kSize]{};
    for (int i = 0, group = 0; i < fold.operands; ++group) {
      const int first = i;
      for (const int end = fold.group_starts != nullptr ? fold.group_starts[group + 1] : fold.operands;
           i < end; ++i) {
        Piece::load(arrays.operand(i) + start * sizeof(T), fold.count - start)
            .combine_into(partial, reduce, i == first);
      }
      Piece::rounded(partial).combine_into(total, reduce, group == 0);
    }
    const Piece result = Piece::rounded(total);
    for (int i = 0; i < arrays.results(); ++i)
      result.store(arrays.result(i) + start * sizeof(T), fold.count - start);
  }
}

// A generic lambda would be shorter, but NVRTC takes one for host code.
template <class T, class Element, class... Others, class Caller>
FARHEAP_INLINE void fold_as_one_of(Caller caller, const Table& table, const Fold& fold,
                                   const farheap_collective& call) {
  if constexpr (std::is_same_v<T, AnyType>) {
    if (call.type == type_of<Element>()) fold_as<Element, true>(caller, table, fold, call.reduce);
  } else if constexpr (!std::is_void_v<T>) {
    if constexpr (type_of<T>() == type_of<Element>())
      fold_as<Element, false>(caller, table, fold, call.reduce);
  }
  if constexpr (sizeof...(Others) > 0) fold_as_one_of<T, Others...>(caller, table, fold, call);
}

/// `T` is an element type, `AnyType`, or `void` for a collective that does not reduce. Only the code for `T`
/// is made.
template <class T, class Caller>
FARHEAP_INLINE void fold_into(Caller caller, const Table& table, const Fold& fold,
                              const farheap_collective& call) {
  fold_as_one_of<T, std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                 std::int64_t, std::uint64_t, float, double, Half, BFloat16>(caller, table, fold, call);
  caller.sync();
}

}  // namespace farheap::impl
