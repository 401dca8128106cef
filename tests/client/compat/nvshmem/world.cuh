// What the NVSHMEM tests share. They run on every PE of a job at once, and name calls by lists of their own.
#pragma once

#include <gtest/gtest.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include "tests/harness/kernels.cuh"

// clang-format off
#define BITWISE_TYPES(F, X) F(X, uint, unsigned) F(X, ulong, unsigned long) F(X, ulonglong, unsigned long long) \
  F(X, int32, int32_t) F(X, int64, int64_t) F(X, uint32, uint32_t) F(X, uint64, uint64_t)
#define STANDARD_TYPES(F, X) BITWISE_TYPES(F, X) \
  F(X, int, int) F(X, long, long) F(X, longlong, long long) F(X, size, size_t) F(X, ptrdiff, ptrdiff_t)
#define EXTENDED_TYPES(F, X) STANDARD_TYPES(F, X) F(X, float, float) F(X, double, double)
#define WATCHED_TYPES(F, X) STANDARD_TYPES(F, X) F(X, short, short) F(X, ushort, unsigned short)
#define INTEGER_TYPES(F, X) WATCHED_TYPES(F, X) F(X, char, char) F(X, schar, signed char) F(X, uchar, unsigned char) \
  F(X, int8, int8_t) F(X, int16, int16_t) F(X, uint8, uint8_t) F(X, uint16, uint16_t)
#define ALL_TYPES(F, X) INTEGER_TYPES(F, X) \
  F(X, float, float) F(X, double, double) F(X, half, half) F(X, bfloat16, __nv_bfloat16)

// A list of calls has entries `X(kind, Element, name, arguments...)`. These make its entry `which` in one form.
#define BY_THREAD(kind, T, name, ...) if (which-- == 0) nvshmem_##name(__VA_ARGS__);
#define BY_WARP(kind, T, name, ...) if (which-- == 0) nvshmemx_##name##_warp(__VA_ARGS__);
#define BY_BLOCK(kind, T, name, ...) if (which-- == 0) nvshmemx_##name##_block(__VA_ARGS__);
#define BY_STREAM(kind, T, name, ...) if (which-- == 0) nvshmemx_##name##_on_stream(__VA_ARGS__, stream());

/// Defines `make_call(form, which, arguments)` for a list, whose entries name the arguments as `a`.
#define IN_EVERY_FORM(LIST, Arguments) \
  __host__ __device__ void by_thread(int which, Arguments a) { LIST(BY_THREAD) } \
  __global__ void in_thread(int which, Arguments a) { by_thread(which, a); } \
  __global__ void in_warp(int which, Arguments a) { LIST(BY_WARP) } \
  __global__ void in_block(int which, Arguments a) { LIST(BY_BLOCK) } \
  void make_call(Form form, int which, Arguments a) { \
    if (form == Form::host) by_thread(which, a); \
    if (form == Form::thread) in_thread<<<1, 1, 0, stream()>>>(which, a); \
    if (form == Form::warp) in_warp<<<1, which % 2 == 0 ? 32 : 5, 0, stream()>>>(which, a); \
    if (form == Form::block) in_block<<<1, which % 2 == 0 ? 1024 : 33, 0, stream()>>>(which, a); \
    if (form == Form::stream) { LIST(BY_STREAM) } \
    finish_kernels(); \
  }
// clang-format on

namespace farheap::testing {

enum class Form { host, thread, warp, block, stream };
inline const auto kEveryForm =
    ::testing::Values(Form::host, Form::thread, Form::warp, Form::block, Form::stream);

inline std::ostream& operator<<(std::ostream& out, Form form) {
  return out << std::vector{"host", "thread", "warp", "block", "stream"}[static_cast<int>(form)];
}

__host__ __device__ inline int me() { return nvshmem_my_pe(); }
__host__ __device__ inline int pes() { return nvshmem_n_pes(); }
__host__ __device__ inline int next() { return (me() + 1) % pes(); }
inline int previous() { return (me() + pes() - 1) % pes(); }

inline cudaStream_t stream() {
  static cudaStream_t made = nullptr;
  if (made == nullptr) check_cuda(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return made;
}

/// Stands for a pointer of any type.
struct Pointer {
  template <class T>
  __host__ __device__ operator T*() const {
    return static_cast<T*>(address);
  }
  void* address;
};

/// Zeroed symmetric memory.
template <class T>
class Shared {
 public:
  explicit Shared(std::size_t count)
      : data_(static_cast<T*>(nvshmem_calloc(count, sizeof(T)))), count_(count) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { nvshmem_free(data_); }

  operator T*() const { return data_; }
  Pointer any() const { return {data_}; }
  // Unlike cudaMemcpy, these two do not wait for another PE's kernel to give up the GPU.
  std::vector<T> values() const {
    std::vector<T> found(count_);
    nvshmem_getmem(found.data(), data_, count_ * sizeof(T), me());
    return found;
  }
  void fill(std::vector<T> wanted) const {
    wanted.resize(count_);
    nvshmem_putmem(data_, wanted.data(), count_ * sizeof(T), me());
  }

 private:
  T* data_;
  std::size_t count_;
};

}  // namespace farheap::testing
