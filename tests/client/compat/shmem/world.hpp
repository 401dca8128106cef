// What the OpenSHMEM tests share. They run on every PE of a job at once, and name routines by lists of their
// own.
#pragma once

#include <gtest/gtest.h>
#include <shmem.h>

#include <memory>
#include <vector>

// clang-format off
#define DISTINCT_STANDARD_TYPES(F) F(int, int) F(long, long) F(longlong, long long) \
  F(uint, unsigned) F(ulong, unsigned long) F(ulonglong, unsigned long long)
#define STANDARD_TYPES(F) DISTINCT_STANDARD_TYPES(F) F(int32, int32_t) F(int64, int64_t) F(uint32, uint32_t) \
  F(uint64, uint64_t) F(size, size_t) F(ptrdiff, ptrdiff_t)
#define EXTENDED_TYPES(F) STANDARD_TYPES(F) F(float, float) F(double, double)
#define BITWISE_TYPES(F) F(uint, unsigned) F(ulong, unsigned long) F(ulonglong, unsigned long long) \
  F(int32, int32_t) F(int64, int64_t) F(uint32, uint32_t) F(uint64, uint64_t)
#define WATCHED_TYPES(F) STANDARD_TYPES(F) F(short, short) F(ushort, unsigned short)
#define INTEGER_TYPES(F) WATCHED_TYPES(F) F(char, char) F(schar, signed char) F(uchar, unsigned char) \
  F(int8, int8_t) F(int16, int16_t) F(uint8, uint8_t) F(uint16, uint16_t)
#define REAL_TYPES(F) INTEGER_TYPES(F) F(float, float) F(double, double) F(longdouble, long double)
// clang-format on

namespace farheap::testing {

inline int me() { return shmem_my_pe(); }
inline int pes() { return shmem_n_pes(); }
inline int next() { return (me() + 1) % pes(); }
inline int previous() { return (me() + pes() - 1) % pes(); }

/// Zeroed symmetric memory.
template <class T>
class Shared {
 public:
  explicit Shared(std::size_t count)
      : data_(static_cast<T*>(shmem_calloc(count, sizeof(T)))), count_(count) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { shmem_free(data_); }

  operator T*() const { return data_; }
  T* get() const { return data_; }
  std::vector<T> values() const { return {data_, data_ + count_}; }

 private:
  T* data_;
  std::size_t count_;
};

/// A context whose team counts the PEs backwards, so that a routine which ignored it would reach the wrong
/// one.
shmem_ctx_t backwards();

/// Both forms of a routine whose last parameter is the PE, which they are given as the world counts.
template <class Result, class... Parameters>
struct Routine {
  Result (*plain)(Parameters..., int);
  Result (*with_context)(shmem_ctx_t, Parameters..., int);

  Result operator()(bool in_context, Parameters... arguments, int pe) const {
    return in_context ? with_context(backwards(), arguments..., pes() - 1 - pe) : plain(arguments..., pe);
  }
};

// clang-format off
#define BOTH(name) {shmem_##name, shmem_ctx_##name}
#define OVERLOADS(name) {shmem_##name, shmem_##name}
// clang-format on

}  // namespace farheap::testing
