// The routines that reach one PE: transfers, atomics and locks.
#pragma once

#include "client/compat/shmem/src/handles.hpp"
#include "farheap/words.hpp"

namespace farheap::shmem {

/// Whether a routine blocks until its local buffer can be used, or leaves that to the next quiet.
enum class Return { when_done, at_once };

// These functions accept pointers to the program's static variables. Their ranks are PEs of the context's
// team.
/// Puts a range of bytes.
void put_bytes(shmem_ctx_t ctx, const Transfer& transfer, Return when);
/// Gets a range of bytes.
void get_bytes(shmem_ctx_t ctx, const Transfer& transfer, Return when);
/// Puts a range of bytes, and then applies `op` with `signal` to `word` on the same PE.
void put_and_signal(shmem_ctx_t ctx, const Transfer& transfer, std::uint64_t* word, std::uint64_t signal,
                    int op, Return when);
/// Puts a value of at most 8 bytes.
void put_value(shmem_ctx_t ctx, void* to, std::uint64_t value, std::size_t bytes, int pe);
/// Does a strided put.
void put_rows(shmem_ctx_t ctx, const Strided& rows);
/// Does a strided get.
void get_rows(shmem_ctx_t ctx, const Strided& rows);
/// Applies an atomic on `pe`. The previous value is stored in `old`, unless that is null.
void apply(shmem_ctx_t ctx, const farheap_update& wanted, int pe, void* old = nullptr,
           Return when = Return::when_done);

/// Applies an atomic on `pe`, and returns the previous value.
template <class T>
T fetched(shmem_ctx_t ctx, const Update<T>& update, int pe) {
  T old{};
  apply(ctx, update, pe, &old);
  return old;
}

// Each name here implements the OpenSHMEM routine of that name, which the specification describes.
namespace routines {

void fence(shmem_ctx_t ctx = SHMEM_CTX_DEFAULT);
void quiet(shmem_ctx_t ctx = SHMEM_CTX_DEFAULT);

void set_lock(long* lock);
int test_lock(long* lock);
void clear_lock(long* lock);

template <class T>
void put(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, int pe) {
  put_bytes(ctx, transfer(to, from, count, pe), Return::when_done);
}
template <class T>
void put_nbi(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, int pe) {
  put_bytes(ctx, transfer(to, from, count, pe), Return::at_once);
}
template <class T>
void get(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, int pe) {
  get_bytes(ctx, transfer(to, from, count, pe), Return::when_done);
}
template <class T>
void get_nbi(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, int pe) {
  get_bytes(ctx, transfer(to, from, count, pe), Return::at_once);
}
template <class T>
void p(shmem_ctx_t ctx, T* to, T value, int pe) {
  if constexpr (sizeof value > sizeof(std::uint64_t)) {
    put(ctx, to, &value, 1, pe);
  } else {
    put_value(ctx, to, impl::reinterpret<std::uint64_t>(value), sizeof value, pe);
  }
}
template <class T>
T g(shmem_ctx_t ctx, const T* from, int pe) {
  T value{};
  get(ctx, &value, from, 1, pe);
  return value;
}
template <class T>
void put_signal(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, std::uint64_t* word,
                std::uint64_t signal, int op, int pe) {
  put_and_signal(ctx, transfer(to, from, count, pe), word, signal, op, Return::when_done);
}
template <class T>
void put_signal_nbi(shmem_ctx_t ctx, T* to, const T* from, std::size_t count, std::uint64_t* word,
                    std::uint64_t signal, int op, int pe) {
  put_and_signal(ctx, transfer(to, from, count, pe), word, signal, op, Return::at_once);
}
template <class T>
void iput(shmem_ctx_t ctx, T* to, const T* from, std::ptrdiff_t to_stride, std::ptrdiff_t from_stride,
          std::size_t count, int pe) {
  put_rows(ctx, strided(to, to_stride, from, from_stride, 1, count, pe));
}
template <class T>
void iget(shmem_ctx_t ctx, T* to, const T* from, std::ptrdiff_t to_stride, std::ptrdiff_t from_stride,
          std::size_t count, int pe) {
  get_rows(ctx, strided(to, to_stride, from, from_stride, 1, count, pe));
}

// An atomic comes in three forms: one returns nothing, one the old value, and one delivers that by the next
// quiet.
template <farheap_atomic kOp>
inline constexpr auto kUpdating =
    []<class T>(shmem_ctx_t ctx, T* word, T value, int pe) { apply(ctx, Update<T>(kOp, word, value), pe); };
template <farheap_atomic kOp>
inline constexpr auto kFetching = []<class T>(shmem_ctx_t ctx, T* word, T value, int pe) {
  return fetched(ctx, Update<T>(kOp, word, value), pe);
};
template <farheap_atomic kOp>
inline constexpr auto kFetchingLater = []<class T>(shmem_ctx_t ctx, T* old, T* word, T value, int pe) {
  apply(ctx, Update<T>(kOp, word, value), pe, old, Return::at_once);
};

inline constexpr auto atomic_set = kUpdating<FARHEAP_ATOMIC_SET>;
inline constexpr auto atomic_add = kUpdating<FARHEAP_ATOMIC_ADD>;
inline constexpr auto atomic_and = kUpdating<FARHEAP_ATOMIC_AND>;
inline constexpr auto atomic_or = kUpdating<FARHEAP_ATOMIC_OR>;
inline constexpr auto atomic_xor = kUpdating<FARHEAP_ATOMIC_XOR>;
inline constexpr auto atomic_swap = kFetching<FARHEAP_ATOMIC_SET>;
inline constexpr auto atomic_fetch_add = kFetching<FARHEAP_ATOMIC_ADD>;
inline constexpr auto atomic_fetch_and = kFetching<FARHEAP_ATOMIC_AND>;
inline constexpr auto atomic_fetch_or = kFetching<FARHEAP_ATOMIC_OR>;
inline constexpr auto atomic_fetch_xor = kFetching<FARHEAP_ATOMIC_XOR>;
inline constexpr auto atomic_swap_nbi = kFetchingLater<FARHEAP_ATOMIC_SET>;
inline constexpr auto atomic_fetch_add_nbi = kFetchingLater<FARHEAP_ATOMIC_ADD>;
inline constexpr auto atomic_fetch_and_nbi = kFetchingLater<FARHEAP_ATOMIC_AND>;
inline constexpr auto atomic_fetch_or_nbi = kFetchingLater<FARHEAP_ATOMIC_OR>;
inline constexpr auto atomic_fetch_xor_nbi = kFetchingLater<FARHEAP_ATOMIC_XOR>;

template <class T>
T atomic_fetch(shmem_ctx_t ctx, const T* word, int pe) {
  return fetched(ctx, atomic::read(word), pe);
}
template <class T>
void atomic_fetch_nbi(shmem_ctx_t ctx, T* old, const T* word, int pe) {
  apply(ctx, atomic::read(word), pe, old, Return::at_once);
}
template <class T>
T atomic_compare_swap(shmem_ctx_t ctx, T* word, T expected, T value, int pe) {
  return fetched(ctx, atomic::compare_swap(word, expected, value), pe);
}
template <class T>
void atomic_compare_swap_nbi(shmem_ctx_t ctx, T* old, T* word, T expected, T value, int pe) {
  apply(ctx, atomic::compare_swap(word, expected, value), pe, old, Return::at_once);
}
template <class T>
void atomic_inc(shmem_ctx_t ctx, T* word, int pe) {
  atomic_add(ctx, word, T{1}, pe);
}
template <class T>
T atomic_fetch_inc(shmem_ctx_t ctx, T* word, int pe) {
  return atomic_fetch_add(ctx, word, T{1}, pe);
}
template <class T>
void atomic_fetch_inc_nbi(shmem_ctx_t ctx, T* old, T* word, int pe) {
  atomic_fetch_add_nbi(ctx, old, word, T{1}, pe);
}

// The deprecated names.
inline constexpr auto fetch = [](auto... rest) { return atomic_fetch(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto set = [](auto... rest) { return atomic_set(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto swap = [](auto... rest) { return atomic_swap(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto cswap = [](auto... rest) { return atomic_compare_swap(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto inc = [](auto... rest) { return atomic_inc(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto finc = [](auto... rest) { return atomic_fetch_inc(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto add = [](auto... rest) { return atomic_add(SHMEM_CTX_DEFAULT, rest...); };
inline constexpr auto fadd = [](auto... rest) { return atomic_fetch_add(SHMEM_CTX_DEFAULT, rest...); };

}  // namespace routines
}  // namespace farheap::shmem
