// The few parts of the standard library that kernels need. NVRTC has no standard library, so for NVRTC this
// file defines them.
#pragma once

// With -rdc a function is compiled without regard to its kernels' limits, unless FARHEAP_REGISTERS gives one.
#if defined(FARHEAP_REGISTERS) && defined(__CUDACC_RDC__) && defined(__local_maxnreg__)
#define FARHEAP_REGISTER_LIMIT __local_maxnreg__(FARHEAP_REGISTERS)
#else
#define FARHEAP_REGISTER_LIMIT
#endif

// These mark a function that both the host and kernels can call. A kernel does not inline the second kind.
#ifdef __CUDACC__
#define FARHEAP_ANYWHERE __host__ __device__ inline
#define FARHEAP_ANYWHERE_OUTLINE __host__ __device__ __noinline__ inline FARHEAP_REGISTER_LIMIT
#else
#define FARHEAP_ANYWHERE inline
#define FARHEAP_ANYWHERE_OUTLINE inline
#endif

#ifndef __CUDACC_RTC__

#include <cstddef>
#include <cstdint>
#include <type_traits>

#else

// These are the types that libcu++ chooses under NVRTC, so either header may come first.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace farheap::impl::standard {

using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::ptrdiff_t;
using ::size_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t;
using uintptr_t = uint64_t;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;

template <class T, class... Kinds>
inline constexpr bool kIsAmong = (is_same_v<const volatile T, const volatile Kinds> || ...);

template <class T>
inline constexpr bool is_void_v = kIsAmong<T, void>;
template <class T>
inline constexpr bool is_integral_v =
    kIsAmong<T, bool, char, wchar_t, char16_t, char32_t, signed char, short, int, long, long long,
             unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>;
template <class T>
inline constexpr bool is_arithmetic_v = is_integral_v<T> || kIsAmong<T, float, double>;
template <class T, bool = is_arithmetic_v<T>>
inline constexpr bool is_signed_v = false;
template <class T>
inline constexpr bool is_signed_v<T, true> = T(-1) < T(1);
template <class T>
inline constexpr bool is_trivially_copyable_v = __is_trivially_copyable(T);

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using conditional_t = typename Choice<kFirst, A, B>::Type;
template <class T>
using common_type_t = typename Choice<true, T, T>::Type;

}  // namespace farheap::impl::standard

// A lookup follows this directive only for a name that `std` lacks. So if a program defines its own
// replacements in `std`, they do not clash with these.
namespace std {
using namespace farheap::impl::standard;
}

#endif
