// The operators of reductions, which give the same bits on every processor.
//
// A kernel's are compiled with its program's flags, and `--use_fast_math` would flush subnormal floats to
// zero. So they are written in PTX, which no flag changes. A host thread runs them in the default
// floating-point environment.
#pragma once

#include "farheap/impl/ordering.hpp"
#include "farheap/types/elements.hpp"

namespace farheap::impl {

/// Integers wrap around.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>,
                                    std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>, T>;
template <class Float>
using FloatBits = std::conditional_t<sizeof(Float) == 8, std::uint64_t, std::uint32_t>;

template <class T>
FARHEAP_INLINE T sum_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
FARHEAP_INLINE T product_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
/// It is `b` if the two are equal or either is a NaN.
template <class T>
FARHEAP_INLINE T lesser_of(T a, T b) {
  return a < b ? a : b;
}

template <class T>
FARHEAP_INLINE T quotient_of(T a, T b) {
  return a / b;
}

#ifdef __CUDACC__
FARHEAP_INLINE float quotient_of(float a, float b) {
  asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
FARHEAP_INLINE float sum_of(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
FARHEAP_INLINE float product_of(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
FARHEAP_INLINE float lesser_of(float a, float b) {
  asm("{ .reg .pred less; setp.lt.f32 less, %0, %1; selp.f32 %0, %0, %1, less; }" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class Float>
FARHEAP_INLINE Float with_other_sign(Float value) {
  constexpr FloatBits<Float> kSign = FloatBits<Float>{1} << (8 * sizeof(Float) - 1);
  return reinterpret<Float>(reinterpret<FloatBits<Float>>(value) ^ kSign);
}

/// As IEEE 754's minimum: a NaN wins, and -0 is less than +0. So the order of the operands does not matter.
template <class T>
FARHEAP_INLINE T minimum_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return lesser_of(a, b);
  } else {
    // The two differ only for a NaN or for zeros, and their union keeps both a NaN and a minus sign.
    return reinterpret<T>(reinterpret<FloatBits<T>>(lesser_of(a, b)) |
                          reinterpret<FloatBits<T>>(lesser_of(b, a)));
  }
}

template <class T>
FARHEAP_INLINE T maximum_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b > a ? b : a;
  } else {
    return with_other_sign(minimum_of(with_other_sign(a), with_other_sign(b)));
  }
}

/// Processors differ in the sign and the payload of the NaNs that they make, so a result has only one.
template <class T>
FARHEAP_INLINE T with_canonical_nan(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    constexpr auto kQuietNan = static_cast<FloatBits<T>>(sizeof(T) == 8 ? 0x7ff8000000000000 : 0x7fc00000);
    return value == value ? value : reinterpret<T>(kQuietNan);  // NOLINT(misc-redundant-expression)
  }
}

/// Returns `value * factor / divisor`. The quotient of an integer is rounded towards zero.
template <class T>
FARHEAP_INLINE T scaled(T value, double factor, int divisor) {
  if constexpr (std::is_integral_v<T>) {
    using Promoted = decltype(+value);
    const T product = product_of(value, static_cast<T>(static_cast<std::int64_t>(factor)));
    return static_cast<T>(product / static_cast<Promoted>(divisor));
  } else {
    return quotient_of(product_of(value, static_cast<T>(factor)), static_cast<T>(divisor));
  }
}

/// Converts an element to the type in which it is computed, which is exact.
template <class T>
FARHEAP_INLINE auto widened(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
#ifdef __CUDACC__
    if constexpr (std::is_same_v<T, Half>) {
      float wide;
      asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
      return wide;
    }
#endif
    return to_float(value);
  }
}

/// Rounds a result to the element type. Every NaN gives the same bits.
template <class T, class Number>
FARHEAP_INLINE T narrowed(Number value) {
  if constexpr (std::is_same_v<T, Half>) {
#ifdef __CUDACC__
    Half half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
    return half;
#else
    return to_half(value);
#endif
  } else if constexpr (std::is_same_v<T, BFloat16>) {
#if __CUDA_ARCH__ >= 800
    BFloat16 rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(value));
    return rounded;
#else
    return to_bfloat16(value);
#endif
  } else {
    return with_canonical_nan(value);
  }
}

}  // namespace farheap::impl
