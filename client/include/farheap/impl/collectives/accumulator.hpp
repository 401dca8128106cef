// Combines the operands of a reduction in a fixed order: within each group by rank, rounding the result to
// the element type, and then across groups. Every algorithm and processor uses this code, so all give the
// same bits. Floats of 8 and 16 bits are computed as `float` in between.
#pragma once

#include "farheap/impl/collectives/arithmetic.hpp"
#include "farheap/impl/collectives/float8.hpp"

namespace farheap::impl {

/// What is computed from a list of operands.
struct ReduceOp {
  farheap_type type;
  farheap_reduce reduce;  ///< It is one of those up to `FARHEAP_XOR`.
  int operands;
  /// If the operands are of several groups, this has a bit for the last operand of each group.
  unsigned group_ends;
  /// It divides each group's result for floats, which keeps an average from overflowing, and the whole result
  /// for integers.
  int divisor;
  double factor;  ///< It multiplies the result.

  /// Returns the operator for one stage of a call on `ranks` ranks. A stage that is first combines the ranks'
  /// own operands, and one that is last gives the final result.
  FARHEAP_ANYWHERE static ReduceOp of(const farheap_collective& call, int ranks, int operands, bool is_first,
                                      bool is_last) {
    farheap_reduce reduce = call.reduce > FARHEAP_XOR ? FARHEAP_SUM : call.reduce;
    if (call.type == FARHEAP_BOOL && reduce == FARHEAP_SUM) reduce = FARHEAP_OR;  // it must stay 0 or 1
    const bool divides = call.reduce == FARHEAP_AVERAGE && (is_integer(call.type) ? is_last : is_first);
    return {call.type, reduce, operands, 0, divides ? ranks : 1, 1};
  }
  FARHEAP_ANYWHERE bool scales() const { return divisor != 1 || factor != 1; }
  FARHEAP_ANYWHERE bool is_one_sum() const { return reduce == FARHEAP_SUM && group_ends == 0; }
};

/// The type in which elements of type `T` are computed.
template <class T>
using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

/// Converts `kSize` elements at a time. A processor that has instructions for a type can replace it.
struct Conversions {
  template <int kSize, class T>
  static FARHEAP_INLINE void widen(Wide<T>* to, const T* from, [[maybe_unused]] farheap_type type) {
    if constexpr (std::is_same_v<T, Float8>) {
      const Float8Format format = Float8Format::of(type);
      for (int i = 0; i < kSize; ++i) to[i] = format.widen(from[i]);
    } else {
      for (int i = 0; i < kSize; ++i) to[i] = widened(from[i]);
    }
  }
  template <int kSize, class T>
  static FARHEAP_INLINE void narrow(T* to, const Wide<T>* from, [[maybe_unused]] farheap_type type) {
    if constexpr (std::is_same_v<T, Float8>) {
      const Float8Format format = Float8Format::of(type);
      for (int i = 0; i < kSize; ++i) to[i] = format.narrow(from[i]);
    } else {
      for (int i = 0; i < kSize; ++i) to[i] = narrowed<T>(from[i]);
    }
  }
};

/// Reduces `kSize` elements of each operand. `kHasGroups` says whether `ReduceOp::group_ends` can be set.
template <class T, int kSize, bool kHasGroups = true, class Convert = Conversions>
class Accumulator {
 public:
  /// Takes the operand with this index. The operands must come in order, and index 0 starts afresh. After the
  /// last, `result` holds the result. It may be `operand`, and may change before that.
  FARHEAP_INLINE void add(const ReduceOp& op, int index, const T* operand, T* result) {
    const unsigned group_ends = kHasGroups && !std::is_integral_v<T> ? op.group_ends : 0;
    const bool is_last = index == op.operands - 1;
    combine(op, partial_, operand, index == 0 || (group_ends >> (index - 1) & 1) != 0);
    if (!is_last && (group_ends >> index & 1) == 0) return;
    finish_group(op, result);
    if (group_ends == 0) return;
    combine(op, total_, result, (group_ends & ((1U << index) - 1)) == 0);
    if (is_last) Convert::template narrow<kSize>(result, total_, op.type);
  }

  /// These two do the same without branches, if `op.is_one_sum()`. `finish_group` then gives the result.
  FARHEAP_INLINE void start_sum() {
    for (Number& sum : partial_) sum = -Number{};  // adding to +0 would turn a -0 into +0
  }
  FARHEAP_INLINE void add_to_sum(const ReduceOp& op, const T* operand) {
    Number values[kSize];
    Convert::template widen<kSize>(values, operand, op.type);
    apply(partial_, values, [](Number a, Number b) { return sum_of(a, b); });
  }

  FARHEAP_INLINE void finish_group(const ReduceOp& op, T* result) {
    if (op.scales()) {
      for (int i = 0; i < kSize; ++i) partial_[i] = scaled(partial_[i], op.factor, op.divisor);
    }
    Convert::template narrow<kSize>(result, partial_, op.type);
  }

 private:
  using Number = Wide<T>;

  template <class Combine>
  static FARHEAP_INLINE void apply(Number* sums, const Number* values, Combine combine) {
    for (int i = 0; i < kSize; ++i) sums[i] = static_cast<Number>(combine(sums[i], values[i]));
  }

  static FARHEAP_INLINE void combine(const ReduceOp& op, Number* sums, const T* operand, bool is_first) {
    if (is_first) return Convert::template widen<kSize>(sums, operand, op.type);
    Number values[kSize];
    Convert::template widen<kSize>(values, operand, op.type);
    if (op.reduce == FARHEAP_SUM) return apply(sums, values, [](Number a, Number b) { return sum_of(a, b); });
    if (op.reduce == FARHEAP_PRODUCT)
      return apply(sums, values, [](Number a, Number b) { return product_of(a, b); });
    if (op.reduce == FARHEAP_MIN)
      return apply(sums, values, [](Number a, Number b) { return minimum_of(a, b); });
    if (op.reduce == FARHEAP_MAX)
      return apply(sums, values, [](Number a, Number b) { return maximum_of(a, b); });
    if constexpr (std::is_integral_v<T>) {
      if (op.reduce == FARHEAP_AND) return apply(sums, values, [](Number a, Number b) { return a & b; });
      if (op.reduce == FARHEAP_OR) return apply(sums, values, [](Number a, Number b) { return a | b; });
      apply(sums, values, [](Number a, Number b) { return a ^ b; });
    }
  }

  Number partial_[kSize];
  Number total_[kSize];
};

/// Calls `visit` with a value of the type as which elements of `type` are reduced.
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
    case FARHEAP_BFLOAT16:
      return visit(BFloat16());
    default:
      return visit(Float8());
  }
}

}  // namespace farheap::impl
