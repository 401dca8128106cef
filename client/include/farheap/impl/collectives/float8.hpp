// Converts between `float` and the 8-bit floats that reductions accept.
#pragma once

#include "farheap/types/elements.hpp"

namespace farheap::impl {

/// An 8-bit float whose format is known only at run time.
struct Float8 {
  std::uint8_t bits;
};

struct Float8Format {
  unsigned mantissa_bits;
  unsigned bias;
  unsigned largest;   ///< The bits of the largest finite number.
  unsigned infinity;  ///< The bits of infinity, or `largest` if there is none.
  unsigned nan;       ///< The bits of the one NaN that a result can be. If they are 0x80, there is no -0.

  FARHEAP_ANYWHERE static Float8Format of(farheap_type type) {
    if (type == FARHEAP_FLOAT8_E4M3FN) return {3, 7, 0x7e, 0x7e, 0x7f};
    if (type == FARHEAP_FLOAT8_E4M3FNUZ) return {3, 8, 0x7f, 0x7f, 0x80};
    if (type == FARHEAP_FLOAT8_E5M2) return {2, 15, 0x7b, 0x7c, 0x7f};
    return {2, 16, 0x7f, 0x7f, 0x80};
  }

  /// It is exact.
  FARHEAP_ANYWHERE float widen(Float8 value) const {
    const std::uint32_t magnitude = value.bits & 0x7fU;
    const std::uint32_t normal = (magnitude << (23 - mantissa_bits)) + ((127 - bias) << 23);
    const float subnormal =
        static_cast<float>(static_cast<int>(magnitude)) * power_of_two(128 - bias - mantissa_bits);
    std::uint32_t result = magnitude >> mantissa_bits == 0 ? reinterpret<std::uint32_t>(subnormal) : normal;
    result = magnitude > largest ? 0x7f800000 : result;
    result = magnitude > infinity || value.bits == nan ? 0x7fc00000 : result;
    return reinterpret<float>(result | (value.bits & 0x80U) << 24);
  }

  /// Rounds to the nearest, with ties to even. A finite number that is too large gives the largest.
  FARHEAP_ANYWHERE Float8 narrow(float value) const {
    const std::uint32_t magnitude = reinterpret<std::uint32_t>(value) & 0x7fffffff;
    const unsigned dropped = 23 - mantissa_bits;
    const std::uint32_t rounded = magnitude + ((1U << (dropped - 1)) - 1) + (magnitude >> dropped & 1);
    const std::uint32_t normal = (rounded - ((127 - bias) << 23)) >> dropped;
    // Adding this makes the processor round to a multiple of the smallest subnormal.
    const float anchor = power_of_two(151 - bias - mantissa_bits);
    const std::uint32_t subnormal = reinterpret<std::uint32_t>(reinterpret<float>(magnitude) + anchor) -
                                    reinterpret<std::uint32_t>(anchor);
    std::uint32_t result = magnitude < (128 - bias) << 23 ? subnormal : normal;
    result = result < largest ? result : largest;
    result = magnitude == 0x7f800000 ? infinity : result;
    result |= result == 0 && nan == 0x80 ? 0 : reinterpret<std::uint32_t>(value) >> 24 & 0x80;
    return {static_cast<std::uint8_t>(magnitude > 0x7f800000 ? nan : result)};
  }

 private:
  FARHEAP_ANYWHERE static float power_of_two(std::uint32_t biased_exponent) {
    return reinterpret<float>(biased_exponent << 23);
  }
};

}  // namespace farheap::impl
