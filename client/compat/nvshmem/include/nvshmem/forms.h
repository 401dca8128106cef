// The forms and types that NVSHMEM's calls come in.
//
// A form takes `(Result, name, (parameters), work)` and defines a function in which `work` is done with `at`,
// the caller of that form: one of on_host.h or in_kernel.cuh.
#pragma once

#include "on_host.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define FARHEAP_NVSHMEM_LIST(...) __VA_ARGS__
#define FARHEAP_NVSHMEM_DEFINE(spaces, caller, Result, name, parameters, ...) \
  spaces inline Result name parameters {                                      \
    [[maybe_unused]] const auto at = caller;                                  \
    return static_cast<Result>(__VA_ARGS__);                                  \
  }

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#include "in_kernel.cuh"
#define FARHEAP_NVSHMEM_SPACES __host__ __device__
#define FARHEAP_NVSHMEM_GROUPS(Result, name, ...) \
  FARHEAP_NVSHMEM_DEFINE(__device__, ::farheap::nvshmem::InKernel(::farheap::warp), Result, nvshmemx_##name##_warp, __VA_ARGS__) \
  FARHEAP_NVSHMEM_DEFINE(__device__, ::farheap::nvshmem::InKernel(::farheap::block), Result, nvshmemx_##name##_block, __VA_ARGS__)
#else
#define FARHEAP_NVSHMEM_SPACES
#define FARHEAP_NVSHMEM_GROUPS(...)
#endif

#if defined(__CUDA_ARCH__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#define FARHEAP_NVSHMEM_HERE ::farheap::nvshmem::InKernel(::farheap::thread)
#else
#define FARHEAP_NVSHMEM_HERE ::farheap::nvshmem::OnHost(__func__)
#endif

/// For one thread, of the host or of a kernel. This form takes the whole name.
#define FARHEAP_NVSHMEM_THREAD(...) FARHEAP_NVSHMEM_DEFINE(FARHEAP_NVSHMEM_SPACES, FARHEAP_NVSHMEM_HERE, __VA_ARGS__)
#define FARHEAP_NVSHMEM_STREAM_WITH(Result, name, parameters, ...) \
  FARHEAP_NVSHMEM_DEFINE(, ::farheap::nvshmem::OnStream(__func__, stream), Result, nvshmemx_##name##_on_stream, parameters, __VA_ARGS__)
#define FARHEAP_NVSHMEM_STREAM(Result, name, parameters, ...) \
  FARHEAP_NVSHMEM_STREAM_WITH(Result, name, (FARHEAP_NVSHMEM_LIST parameters, cudaStream_t stream), __VA_ARGS__)
#define FARHEAP_NVSHMEM_THREAD_AND_STREAM(Result, name, ...) \
  FARHEAP_NVSHMEM_THREAD(Result, nvshmem_##name, __VA_ARGS__) FARHEAP_NVSHMEM_STREAM(Result, name, __VA_ARGS__)
#define FARHEAP_NVSHMEM_EVERY_FORM(Result, name, ...) \
  FARHEAP_NVSHMEM_THREAD_AND_STREAM(Result, name, __VA_ARGS__) FARHEAP_NVSHMEM_GROUPS(Result, name, __VA_ARGS__)

// A set of types calls `F(name, Type)` for each of its members.
#define FARHEAP_NVSHMEM_BITWISE_TYPES(F) \
  F(uint, unsigned int) F(ulong, unsigned long) F(ulonglong, unsigned long long) \
  F(int32, int32_t) F(int64, int64_t) F(uint32, uint32_t) F(uint64, uint64_t)
#define FARHEAP_NVSHMEM_STANDARD_TYPES(F) FARHEAP_NVSHMEM_BITWISE_TYPES(F) \
  F(int, int) F(long, long) F(longlong, long long) F(size, size_t) F(ptrdiff, ptrdiff_t)
#define FARHEAP_NVSHMEM_EXTENDED_TYPES(F) FARHEAP_NVSHMEM_STANDARD_TYPES(F) F(float, float) F(double, double)
#define FARHEAP_NVSHMEM_WATCHED_TYPES(F) FARHEAP_NVSHMEM_STANDARD_TYPES(F) F(short, short) F(ushort, unsigned short)
#define FARHEAP_NVSHMEM_INTEGER_TYPES(F) FARHEAP_NVSHMEM_WATCHED_TYPES(F) \
  F(char, char) F(schar, signed char) F(uchar, unsigned char) \
  F(int8, int8_t) F(int16, int16_t) F(uint8, uint8_t) F(uint16, uint16_t)
#define FARHEAP_NVSHMEM_ALL_TYPES(F) FARHEAP_NVSHMEM_INTEGER_TYPES(F) \
  F(float, float) F(double, double) F(half, __half) F(bfloat16, __nv_bfloat16)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

namespace farheap::nvshmem {

/// The element of the calls that go by width.
template <int kBits>
struct Bits {
  char bytes[kBits / 8];
};

// These put NVSHMEM's arguments into farheap's words. Under nvcc they serve the callers of both sides.
#ifdef __CUDACC__
#define FARHEAP_NVSHMEM_SHARED                                  \
  _Pragma("nv_exec_check_disable") template <class At, class T> \
  __host__ __device__
#else
#define FARHEAP_NVSHMEM_SHARED template <class At, class T>
#endif

FARHEAP_NVSHMEM_SHARED Update<T> signalling(const At& at, T* word, T value, int op) {
  if (op != NVSHMEM_SIGNAL_SET && op != NVSHMEM_SIGNAL_ADD)
    at.refuse("the signal operator is neither NVSHMEM_SIGNAL_SET nor NVSHMEM_SIGNAL_ADD");
  return {op == NVSHMEM_SIGNAL_SET ? FARHEAP_ATOMIC_SET : FARHEAP_ATOMIC_ADD, word, value};
}

FARHEAP_NVSHMEM_SHARED Watch watching(const At& at, farheap_need need, const T* words, std::size_t count,
                                      const int* skip, int cmp, T value) {
  if (cmp < NVSHMEM_CMP_EQ || cmp > NVSHMEM_CMP_GE) at.refuse("the comparison is not one of NVSHMEM_CMP_*");
  const Compare compare = cmp == NVSHMEM_CMP_LE   ? Compare::at_most
                          : cmp == NVSHMEM_CMP_GE ? Compare::at_least
                                                  : static_cast<Compare>(cmp);
  return Watch(need, words, count, compare, value).skipping(skip);
}

FARHEAP_NVSHMEM_SHARED Watch watching(const At& at, farheap_need need, const T* words, std::size_t count,
                                      const int* skip, int cmp, const T* values) {
  return watching(at, need, words, count, skip, cmp, T{}).against(values);
}

/// The index of a word that meets the condition, or SIZE_MAX.
FARHEAP_NVSHMEM_SHARED std::size_t find_any(const At& at, bool waits, const T& watch) {
  std::size_t index = SIZE_MAX;
  waits ? at.wait(watch.indices_to(&index)) : at.test(watch.indices_to(&index));
  return index;
}

FARHEAP_NVSHMEM_SHARED std::size_t find_some(const At& at, bool waits, const T& watch) {
  const std::size_t met = waits ? at.wait(watch) : at.test(watch);
  return met == kUnmet ? 0 : met;
}

}  // namespace farheap::nvshmem
