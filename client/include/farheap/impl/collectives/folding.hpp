// The arithmetic of reductions. Operands are combined in a fixed order: within each node by rank, rounding
// the result to the element type, and then across nodes. Every algorithm and processor does just this, so all
// give the same bits. The 16-bit floats are computed as `float` in between.
#pragma once

#include "farheap/impl/collectives/arithmetic.hpp"
#include "farheap/impl/job_context.hpp"

namespace farheap::impl {

/// `operands` arrays of `bytes` each, to be reduced into `to`.
struct Fold {
  unsigned char* to;
  std::uint64_t bytes;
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
struct alignas(kBytes < 16 ? kBytes : 16) Tile {
  static constexpr int kSize = kBytes / sizeof(T);
  using Wide = decltype(widen(T()));

  T values[kSize];

  static FARHEAP_INLINE bool is_whole(const void* place, std::uint64_t count) {
    return kSize == 1 || (count >= kSize && reinterpret_cast<std::uintptr_t>(place) % 16 == 0);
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

  static FARHEAP_INLINE Tile rounded(const Wide* sums) {
    Tile tile{};
    for (int k = 0; k < kSize; ++k) tile.values[k] = narrow<T>(sums[k]);
    return tile;
  }
  /// The last rounding. That to 16 bits makes all NaNs alike by itself.
  static FARHEAP_INLINE Tile result(const Wide* sums) {
    Tile tile = rounded(sums);
    if constexpr (std::is_arithmetic_v<T>) {
      for (int k = 0; k < kSize; ++k) tile.values[k] = with_canonical_nan(tile.values[k]);
    }
    return tile;
  }

  template <class Combine>
  FARHEAP_INLINE void each(Wide* sums, Combine combine) const {
    for (int k = 0; k < kSize; ++k) sums[k] = static_cast<Wide>(combine(sums[k], widen(values[k])));
  }

  FARHEAP_INLINE void combine_into(Wide* sums, farheap_reduce reduce, bool is_first) const {
    if (is_first) return each(sums, [](Wide, Wide b) { return b; });
    if (reduce == FARHEAP_SUM) return each(sums, [](Wide a, Wide b) { return sum_of(a, b); });
    if (reduce == FARHEAP_PRODUCT) return each(sums, [](Wide a, Wide b) { return product_of(a, b); });
    if (reduce == FARHEAP_MIN) return each(sums, [](Wide a, Wide b) { return minimum_of(a, b); });
    if (reduce == FARHEAP_MAX) return each(sums, [](Wide a, Wide b) { return maximum_of(a, b); });
    if constexpr (std::is_integral_v<T>) {
      if (reduce == FARHEAP_AND) return each(sums, [](Wide a, Wide b) { return a & b; });
      if (reduce == FARHEAP_OR) return each(sums, [](Wide a, Wide b) { return a | b; });
      each(sums, [](Wide a, Wide b) { return a ^ b; });
    }
  }
};

template <class T, int kTileBytes, class Caller>
FARHEAP_INLINE void fold_tiles(Caller caller, const JobContext& context, const Fold& fold,
                               farheap_reduce reduce) {
  using Piece = Tile<T, kTileBytes>;
  constexpr std::uint64_t kSize = Piece::kSize;
  const Address symmetric = locate(context, fold.from, 1);
  const Address destination = locate(context, fold.to, 1);
  const std::uint64_t count = fold.bytes / sizeof(T);
  for (std::uint64_t start = caller.lane() * kSize; start < count; start += caller.lanes() * kSize) {
    typename Piece::Wide total[kSize]{};
    typename Piece::Wide partial[kSize]{};
    for (int i = 0, group = 0; i < fold.operands; ++group) {
      const int first = i;
      FARHEAP_ROLLED
      for (const int end = fold.group_starts != nullptr ? fold.group_starts[group + 1] : fold.operands;
           i < end; ++i) {
        const unsigned char* operand =
            fold.ranks != nullptr ? mapped(context, symmetric, fold.ranks[i]) : fold.from + i * fold.stride;
        Piece::load(operand + start * sizeof(T), count - start).combine_into(partial, reduce, i == first);
      }
      if (fold.group_starts == nullptr) break;
      Piece::rounded(partial).combine_into(total, reduce, group == 0);
      for (unsigned k = 0; k < kSize; ++k) partial[k] = total[k];  // the result, if this group is the last
    }
    const Piece result = Piece::result(partial);
    for (int i = 0; i < (fold.is_for_all ? fold.operands : 1); ++i) {
      unsigned char* to = fold.is_for_all ? mapped(context, destination, fold.ranks[i]) : fold.to;
      result.store(to + start * sizeof(T), count - start);
    }
  }
}

template <class T, class Caller>
FARHEAP_OUTLINE void fold_as(Caller caller, const JobContext& context, const Fold& fold,
                             farheap_reduce reduce) {
  fold_tiles<T, Caller::kTileBytes>(caller, context, fold, reduce);
}

/// Calls `visit` with a value of the type in which `type` is computed. A GPU would miss its instruction cache
/// at each step of a chain.
template <class Visit>
FARHEAP_INLINE void with_element_type(farheap_type type, Visit visit) {
  switch (type) {
    case FARHEAP_INT8:  // NOLINT(bugprone-branch-clone): the types differ
      return visit(std::int8_t());
    case FARHEAP_UINT8:
    case FARHEAP_BOOL:
      return visit(std::uint8_t());
    case FARHEAP_INT16:
      return visit(std::int16_t());
    case FARHEAP_UINT16:
      return visit(std::uint16_t());
    case FARHEAP_INT32:
      return visit(std::int32_t());
    case FARHEAP_UINT32:
      return visit(std::uint32_t());
    case FARHEAP_INT64:
      return visit(std::int64_t());
    case FARHEAP_UINT64:
      return visit(std::uint64_t());
    case FARHEAP_FLOAT:
    case FARHEAP_COMPLEX_FLOAT:
      return visit(float());
    case FARHEAP_DOUBLE:
    case FARHEAP_COMPLEX_DOUBLE:
      return visit(double());
    case FARHEAP_HALF:
    case FARHEAP_COMPLEX_HALF:
      return visit(Half());
    default:
      return visit(BFloat16());
  }
}

// A generic lambda would be shorter, but NVRTC takes one for host code.
template <class T, class Caller>
struct FoldIfChosen {
  Caller caller;
  const JobContext& context;
  const Fold& fold;
  farheap_reduce reduce;

  template <class Element>
  FARHEAP_INLINE void operator()(Element /*any*/) const {
    if constexpr (std::is_same_v<T, AnyType>) {
      fold_as<Element>(caller, context, fold, reduce);
    } else if constexpr (!std::is_void_v<T>) {
      if constexpr (type_of<typename Scalar<T>::Type>() == type_of<Element>())
        fold_as<Element>(caller, context, fold, reduce);
    }
  }
};

/// `T` is an element type, `AnyType`, or `void` for a collective that does not reduce. Only the code for `T`
/// is made.
template <class T, class Caller>
FARHEAP_INLINE void fold_into(Caller caller, const JobContext& context, const Fold& fold, farheap_type type,
                              farheap_reduce reduce) {
  with_element_type(type, FoldIfChosen<T, Caller>{caller, context, fold, reduce});
  caller.sync();
}

}  // namespace farheap::impl
