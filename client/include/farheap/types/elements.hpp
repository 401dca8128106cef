/// @file
/// The element types that atomics, waits and reductions know. Programs get them by including
/// farheap/types.hpp.
#pragma once

#include "farheap/types/definitions.h"
#include "farheap/types/standard.hpp"

// CUDA's own, for programs that include cuda_fp16.h, cuda_bf16.h or cuda_fp8.h.
struct __half;         // NOLINT(readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(readability-identifier-naming)
struct __nv_fp8_e4m3;  // NOLINT(readability-identifier-naming)
struct __nv_fp8_e5m2;  // NOLINT(readability-identifier-naming)

namespace farheap {

/// An IEEE binary16 number, for programs that do not have CUDA's `__half`.
struct Half {
  std::uint16_t bits;  ///< The number's bit pattern.
};

/// A bfloat16 number, for programs that do not have CUDA's `__nv_bfloat16`.
struct BFloat16 {
  std::uint16_t bits;  ///< The number's bit pattern.
};

/// An 8-bit float with 3 bits of mantissa, for programs that do not have CUDA's `__nv_fp8_e4m3`.
struct Float8E4M3 {
  std::uint8_t bits;  ///< The number's bit pattern.
};

/// An 8-bit float with 2 bits of mantissa, for programs that do not have CUDA's `__nv_fp8_e5m2`.
struct Float8E5M2 {
  std::uint8_t bits;  ///< The number's bit pattern.
};

namespace impl {

/// Returns the bytes of `from` as a `To`. If the sizes differ, the value is cut or padded with zeros.
template <class To, class From>
FARHEAP_ANYWHERE To reinterpret(From from) {
  To to{};
  constexpr std::size_t kBytes = sizeof to < sizeof from ? sizeof to : sizeof from;
#ifdef __CUDACC_RTC__
  memcpy(&to, &from, kBytes);
#else
  __builtin_memcpy(static_cast<void*>(&to), &from, kBytes);
#endif
  return to;
}

/// Returns the `farheap_type` of an integer or floating-point type. Any other type does not compile.
template <class T>
FARHEAP_ANYWHERE constexpr farheap_type type_of() {
  if constexpr (std::is_integral_v<T>) {
    constexpr int kLog = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    return static_cast<farheap_type>(2 * kLog + (std::is_signed_v<T> ? 0 : 1));
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? FARHEAP_FLOAT : FARHEAP_DOUBLE;
  } else if constexpr (std::is_same_v<T, Half> || std::is_same_v<T, __half>) {
    return FARHEAP_HALF;
  } else {
    static_assert(std::is_same_v<T, BFloat16> || std::is_same_v<T, __nv_bfloat16>,
                  "farheap cannot compute with this type");
    return FARHEAP_BFLOAT16;
  }
}

/// `Type` is the real type of a complex number of any library, such as `std::complex`. For any other `T` it
/// is `T` itself.
template <class T, class = void>
struct Scalar {
  using Type = T;
};
template <class T>
struct Scalar<T, decltype(static_cast<void>(T().imag()))> {
  using Type = typename T::value_type;
};

/// Whether `T` is one of `Types`.
template <class T, class... Types>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

/// Returns the `farheap_type` by which a collective describes its elements. Unlike `type_of`, it accepts any
/// type.
template <class T>
FARHEAP_ANYWHERE constexpr farheap_type element_type_of() {
  using Real = typename Scalar<T>::Type;
  constexpr bool kIsPair = sizeof(T) == 2 * sizeof(Real);
  if constexpr (std::is_same_v<T, bool>) {
    return FARHEAP_BOOL;
  } else if constexpr ((std::is_integral_v<T> && sizeof(T) <= 8) ||
                       kIsOneOf<T, float, double, Half, __half, BFloat16, __nv_bfloat16>) {
    return type_of<T>();
  } else if constexpr (kIsOneOf<T, Float8E4M3, __nv_fp8_e4m3>) {
    return FARHEAP_FLOAT8_E4M3FN;
  } else if constexpr (kIsOneOf<T, Float8E5M2, __nv_fp8_e5m2>) {
    return FARHEAP_FLOAT8_E5M2;
  } else if constexpr (kIsPair && kIsOneOf<Real, float, double>) {
    return sizeof(Real) == 4 ? FARHEAP_COMPLEX_FLOAT : FARHEAP_COMPLEX_DOUBLE;
  } else {
    return kIsPair && kIsOneOf<Real, Half, __half> ? FARHEAP_COMPLEX_HALF : FARHEAP_OTHER_TYPE;
  }
}

FARHEAP_ANYWHERE constexpr bool is_complex(farheap_type type) {
  return type >= FARHEAP_COMPLEX_HALF && type <= FARHEAP_COMPLEX_DOUBLE;
}

FARHEAP_ANYWHERE constexpr bool is_integer(farheap_type type) { return type <= FARHEAP_UINT64; }

/// Returns the size of `type`, which must be a type that can be reduced.
FARHEAP_ANYWHERE constexpr unsigned size_of(farheap_type type) {
  if (is_integer(type)) return 1U << (type / 2);
  if (is_complex(type)) return 4U << (type - FARHEAP_COMPLEX_HALF);
  if (type == FARHEAP_BOOL || type >= FARHEAP_FLOAT8_E4M3FN) return 1;
  return type == FARHEAP_FLOAT ? 4 : type == FARHEAP_DOUBLE ? 8 : 2;
}

/// Whether a type that can be reduced has this reduction.
FARHEAP_ANYWHERE constexpr bool has_reduction(farheap_type type, farheap_reduce reduce) {
  const auto number = static_cast<unsigned>(reduce);
  if (type == FARHEAP_BOOL) return number <= FARHEAP_XOR;
  if (is_integer(type)) return number <= FARHEAP_PREMULTIPLIED_SUM;
  const bool adds = reduce == FARHEAP_SUM || reduce == FARHEAP_AVERAGE || reduce == FARHEAP_PREMULTIPLIED_SUM;
  return adds || (!is_complex(type) && number <= FARHEAP_MAX);
}

/// Keeps an argument from taking part in deduction, so that a literal `1` suits a word of any type.
template <class T>
using Exactly = std::common_type_t<T>;

}  // namespace impl

/// Converts to `float`, which is exact.
FARHEAP_ANYWHERE float to_float(BFloat16 value) {
  return impl::reinterpret<float>(std::uint32_t{value.bits} << 16);
}

/// Converts to the nearest bfloat16, with ties to even. Every NaN gives the same bits.
FARHEAP_ANYWHERE BFloat16 to_bfloat16(float value) {
  const auto bits = impl::reinterpret<std::uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return {0x7fff};
  return {static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

/// Converts to `float`, which is exact.
FARHEAP_ANYWHERE float to_float(Half value) {
  const std::uint32_t sign = std::uint32_t{value.bits & 0x8000U} << 16;
  const std::uint32_t rest = value.bits & 0x7fffU;
  if (rest >= 0x7c00) return impl::reinterpret<float>(sign | 0x7f800000 | rest << 13);
  if (rest >= 0x400) return impl::reinterpret<float>(sign | ((rest << 13) + 0x38000000));
  return impl::reinterpret<float>(sign |
                                  impl::reinterpret<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

/// Converts to the nearest half, with ties to even. Every NaN gives the same bits.
FARHEAP_ANYWHERE Half to_half(float value) {
  const auto bits = impl::reinterpret<std::uint32_t>(value);
  const std::uint32_t sign = bits >> 16 & 0x8000;
  const std::uint32_t rest = bits & 0x7fffffff;
  if (rest > 0x7f800000) return {0x7fff};
  if (rest >= 0x477ff000) return {static_cast<std::uint16_t>(sign | 0x7c00)};
  // Below the normal range, adding a half makes the processor round to a multiple of 2^-24.
  const std::uint32_t result =
      rest < 0x38800000 ? impl::reinterpret<std::uint32_t>(impl::reinterpret<float>(rest) + 0.5F) - 0x3f000000
                        : (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
  return {static_cast<std::uint16_t>(sign | result)};
}

}  // namespace farheap
