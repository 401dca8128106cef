// Every call of NVSHMEM that a kernel or a stream can make, once. forms.h says how to read the table.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "forms.h"

// The calls are defined where farheap's names are at hand, and then made global.
namespace farheap::nvshmem::calls {

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off

// ---- Queries and order ----

FARHEAP_NVSHMEM_THREAD(int, nvshmem_my_pe, (), at.my_pe())
FARHEAP_NVSHMEM_THREAD(int, nvshmem_n_pes, (), at.n_pes())
FARHEAP_NVSHMEM_THREAD(int, nvshmem_team_my_pe, (nvshmem_team_t team), at.team_my_pe(team))
FARHEAP_NVSHMEM_THREAD(int, nvshmem_team_n_pes, (nvshmem_team_t team), at.team_n_pes(team))
FARHEAP_NVSHMEM_THREAD(int, nvshmem_team_translate_pe, (nvshmem_team_t from, int pe, nvshmem_team_t to),
                       at.translate(from, pe, to))
FARHEAP_NVSHMEM_THREAD(void*, nvshmem_ptr, (const void* dest, int pe), at.peer_pointer(dest, pe))
FARHEAP_NVSHMEM_THREAD(void, nvshmem_global_exit, (int status), at.exit_all(status))
/// Null, as NVSHMEM's is without multicast hardware.
FARHEAP_NVSHMEM_THREAD(void*, nvshmemx_mc_ptr, (nvshmem_team_t, const void*), nullptr)
FARHEAP_NVSHMEM_THREAD(void, nvshmem_info_get_name, (char* name),
                       memcpy(name, NVSHMEM_VENDOR_STRING, sizeof NVSHMEM_VENDOR_STRING))
FARHEAP_NVSHMEM_THREAD(void, nvshmem_info_get_version, (int* major, int* minor),
                       *major = NVSHMEM_MAJOR_VERSION, *minor = NVSHMEM_MINOR_VERSION)
FARHEAP_NVSHMEM_THREAD(void, nvshmemx_vendor_get_version_info, (int* major, int* minor, int* patch),
                       *major = NVSHMEM_VENDOR_MAJOR_VERSION, *minor = NVSHMEM_VENDOR_MINOR_VERSION,
                       *patch = NVSHMEM_VENDOR_PATCH_VERSION)

FARHEAP_NVSHMEM_THREAD(void, nvshmem_fence, (), at.fence())
FARHEAP_NVSHMEM_THREAD(void, nvshmem_quiet, (), at.quiet())
FARHEAP_NVSHMEM_STREAM_WITH(void, quiet, (cudaStream_t stream), at.quiet())

// ---- Transfers. A typed call is `N##_put`; an untyped one is `put##W`, and its `As` says how wide. ----

#define FARHEAP_NVSHMEM_COPY(name, verb, T, As) \
  FARHEAP_NVSHMEM_EVERY_FORM(void, name, (T* dest, const T* source, size_t nelems, int pe), \
    at.verb(transfer(As dest, As source, nelems, pe)))
#define FARHEAP_NVSHMEM_SIGNALLING(name, verb, T, As) \
  FARHEAP_NVSHMEM_EVERY_FORM(void, name, \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), \
    at.verb(transfer(As dest, As source, nelems, pe), signalling(at, sig_addr, signal, sig_op)))
#define FARHEAP_NVSHMEM_STRIDED(name, verb, T, As) \
  FARHEAP_NVSHMEM_EVERY_FORM(void, name, (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
    at.verb(strided(As dest, dst, As source, sst, 1, nelems, pe)))

#define FARHEAP_NVSHMEM_TRANSFERS(N, T) \
  FARHEAP_NVSHMEM_THREAD_AND_STREAM(void, N##_p, (T* dest, T value, int pe), at.put_value(dest, value, pe)) \
  FARHEAP_NVSHMEM_THREAD_AND_STREAM(T, N##_g, (const T* source, int pe), at.get_value(source, pe)) \
  FARHEAP_NVSHMEM_COPY(N##_put, put, T, ) FARHEAP_NVSHMEM_COPY(N##_put_nbi, put_nbi, T, ) \
  FARHEAP_NVSHMEM_COPY(N##_get, get, T, ) FARHEAP_NVSHMEM_COPY(N##_get_nbi, get_nbi, T, ) \
  FARHEAP_NVSHMEM_SIGNALLING(N##_put_signal, put_signal, T, ) \
  FARHEAP_NVSHMEM_SIGNALLING(N##_put_signal_nbi, put_signal_nbi, T, ) \
  FARHEAP_NVSHMEM_STRIDED(N##_iput, put_rows, T, ) FARHEAP_NVSHMEM_STRIDED(N##_iget, get_rows, T, )
#define FARHEAP_NVSHMEM_UNTYPED_TRANSFERS(W, As) \
  FARHEAP_NVSHMEM_COPY(put##W, put, void, As) FARHEAP_NVSHMEM_COPY(put##W##_nbi, put_nbi, void, As) \
  FARHEAP_NVSHMEM_COPY(get##W, get, void, As) FARHEAP_NVSHMEM_COPY(get##W##_nbi, get_nbi, void, As) \
  FARHEAP_NVSHMEM_SIGNALLING(put##W##_signal, put_signal, void, As) \
  FARHEAP_NVSHMEM_SIGNALLING(put##W##_signal_nbi, put_signal_nbi, void, As)
#define FARHEAP_NVSHMEM_SIZED_TRANSFERS(W) FARHEAP_NVSHMEM_UNTYPED_TRANSFERS(W, (Bits<W>*)) \
  FARHEAP_NVSHMEM_STRIDED(iput##W, put_rows, void, (Bits<W>*)) FARHEAP_NVSHMEM_STRIDED(iget##W, get_rows, void, (Bits<W>*))

FARHEAP_NVSHMEM_ALL_TYPES(FARHEAP_NVSHMEM_TRANSFERS)
FARHEAP_NVSHMEM_UNTYPED_TRANSFERS(mem, (Bits<8>*))
FARHEAP_NVSHMEM_SIZED_TRANSFERS(8)
FARHEAP_NVSHMEM_SIZED_TRANSFERS(16)
FARHEAP_NVSHMEM_SIZED_TRANSFERS(32)
FARHEAP_NVSHMEM_SIZED_TRANSFERS(64)
FARHEAP_NVSHMEM_SIZED_TRANSFERS(128)

// ---- Atomics ----

#define FARHEAP_NVSHMEM_ATOMIC(N, T, plain, fetching, verb) \
  FARHEAP_NVSHMEM_THREAD(void, nvshmem_##N##plain, (T* dest, T value, int pe), at.apply(atomic::verb(dest, value), pe)) \
  FARHEAP_NVSHMEM_THREAD(T, nvshmem_##N##fetching, (T* dest, T value, int pe), at.fetch(atomic::verb(dest, value), pe))
#define FARHEAP_NVSHMEM_BITWISE_ATOMICS(N, T) \
  FARHEAP_NVSHMEM_ATOMIC(N##_, T, atomic_and, atomic_fetch_and, bit_and) \
  FARHEAP_NVSHMEM_ATOMIC(N##_, T, atomic_or, atomic_fetch_or, bit_or) \
  FARHEAP_NVSHMEM_ATOMIC(N##_, T, atomic_xor, atomic_fetch_xor, bit_xor)
#define FARHEAP_NVSHMEM_STANDARD_ATOMICS(N, T) \
  FARHEAP_NVSHMEM_ATOMIC(N##_, T, atomic_add, atomic_fetch_add, add) \
  FARHEAP_NVSHMEM_THREAD(void, nvshmem_##N##_atomic_inc, (T* dest, int pe), at.apply(atomic::add(dest, 1), pe)) \
  FARHEAP_NVSHMEM_THREAD(T, nvshmem_##N##_atomic_fetch_inc, (T* dest, int pe), at.fetch(atomic::add(dest, 1), pe)) \
  FARHEAP_NVSHMEM_THREAD(T, nvshmem_##N##_atomic_compare_swap, (T* dest, T cond, T value, int pe), \
    at.fetch(atomic::compare_swap(dest, cond, value), pe))
#define FARHEAP_NVSHMEM_EXTENDED_ATOMICS(N, T) \
  FARHEAP_NVSHMEM_ATOMIC(N##_, T, atomic_set, atomic_swap, set) \
  FARHEAP_NVSHMEM_THREAD(T, nvshmem_##N##_atomic_fetch, (const T* source, int pe), at.fetch(atomic::read(source), pe))

FARHEAP_NVSHMEM_BITWISE_TYPES(FARHEAP_NVSHMEM_BITWISE_ATOMICS)
FARHEAP_NVSHMEM_STANDARD_TYPES(FARHEAP_NVSHMEM_STANDARD_ATOMICS)
FARHEAP_NVSHMEM_EXTENDED_TYPES(FARHEAP_NVSHMEM_EXTENDED_ATOMICS)

// ---- Signals, waits and tests. `V` is what the words are compared with: a value, or a vector of them. ----

FARHEAP_NVSHMEM_THREAD(void, nvshmemx_signal_op, (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe),
                       at.apply(signalling(at, sig_addr, signal, sig_op), pe))
FARHEAP_NVSHMEM_STREAM(void, signal_op, (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe),
                       at.apply(signalling(at, sig_addr, signal, sig_op), pe))
FARHEAP_NVSHMEM_THREAD(uint64_t, nvshmem_signal_fetch, (const uint64_t* sig_addr), at.read_signal(sig_addr))
FARHEAP_NVSHMEM_THREAD(uint64_t, nvshmem_signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t value),
                       at.await_signal(watching(at, FARHEAP_ALL, sig_addr, 1, nullptr, cmp, value)))
FARHEAP_NVSHMEM_STREAM(void, signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t value),
                       at.wait(watching(at, FARHEAP_ALL, sig_addr, 1, nullptr, cmp, value)))

#define FARHEAP_NVSHMEM_WATCHING(need) watching(at, need, ivars, nelems, status, cmp, value)
#define FARHEAP_NVSHMEM_SEARCHES(verb, suffix, waits, T, V) \
  FARHEAP_NVSHMEM_THREAD(size_t, verb##_any##suffix, (T* ivars, size_t nelems, const int* status, int cmp, V value), \
    find_any(at, waits, FARHEAP_NVSHMEM_WATCHING(FARHEAP_ANY))) \
  FARHEAP_NVSHMEM_THREAD(size_t, verb##_some##suffix, \
    (T* ivars, size_t nelems, size_t* indices, const int* status, int cmp, V value), \
    find_some(at, waits, FARHEAP_NVSHMEM_WATCHING(FARHEAP_SOME).indices_to(indices)))
#define FARHEAP_NVSHMEM_WATCHES(N, suffix, T, V) \
  FARHEAP_NVSHMEM_THREAD_AND_STREAM(void, N##wait_until_all##suffix, \
    (T* ivars, size_t nelems, const int* status, int cmp, V value), at.wait(FARHEAP_NVSHMEM_WATCHING(FARHEAP_ALL))) \
  FARHEAP_NVSHMEM_THREAD(int, nvshmem_##N##test_all##suffix, (T* ivars, size_t nelems, const int* status, int cmp, V value), \
    at.test(FARHEAP_NVSHMEM_WATCHING(FARHEAP_ALL)) != kUnmet) \
  FARHEAP_NVSHMEM_SEARCHES(nvshmem_##N##wait_until, suffix, true, T, V) \
  FARHEAP_NVSHMEM_SEARCHES(nvshmem_##N##test, suffix, false, T, V)
#define FARHEAP_NVSHMEM_WAITS(N, T) \
  FARHEAP_NVSHMEM_THREAD_AND_STREAM(void, N##_wait_until, (T* ivar, int cmp, T value), \
    at.wait(watching(at, FARHEAP_ALL, ivar, 1, nullptr, cmp, value))) \
  FARHEAP_NVSHMEM_THREAD(int, nvshmem_##N##_test, (T* ivar, int cmp, T value), \
    at.test(watching(at, FARHEAP_ALL, ivar, 1, nullptr, cmp, value)) != kUnmet) \
  FARHEAP_NVSHMEM_WATCHES(N##_, , T, T) FARHEAP_NVSHMEM_WATCHES(N##_, _vector, T, const T*)

FARHEAP_NVSHMEM_WATCHED_TYPES(FARHEAP_NVSHMEM_WAITS)

// ---- Collectives ----

#define FARHEAP_NVSHMEM_BARRIER(on_team, on_all, collective) \
  FARHEAP_NVSHMEM_EVERY_FORM(int, on_team, (nvshmem_team_t team), at.run_barrier(team, collective)) \
  FARHEAP_NVSHMEM_THREAD(void, nvshmem_##on_all, (), at.run_barrier(NVSHMEM_TEAM_WORLD, collective)) \
  FARHEAP_NVSHMEM_GROUPS(void, on_all, (), at.run_barrier(NVSHMEM_TEAM_WORLD, collective)) \
  FARHEAP_NVSHMEM_STREAM_WITH(void, on_all, (cudaStream_t stream), at.run_barrier(NVSHMEM_TEAM_WORLD, collective))

FARHEAP_NVSHMEM_BARRIER(barrier, barrier_all, farheap::barrier())
FARHEAP_NVSHMEM_BARRIER(team_sync, sync_all, farheap::sync())
FARHEAP_NVSHMEM_EVERY_FORM(int, sync, (nvshmem_team_t team), at.run_barrier(team, farheap::sync()))

#define FARHEAP_NVSHMEM_EXCHANGE(name, T, ...) \
  FARHEAP_NVSHMEM_EVERY_FORM(int, name, (nvshmem_team_t team, T* dest, const T* source, size_t nelems), at.run(team, __VA_ARGS__))
#define FARHEAP_NVSHMEM_MOVES_AS(before, after, T, As) \
  FARHEAP_NVSHMEM_EVERY_FORM(int, before##broadcast##after, \
    (nvshmem_team_t team, T* dest, const T* source, size_t nelems, int root), \
    at.run(team, broadcast(As dest, As source, nelems, root))) \
  FARHEAP_NVSHMEM_EXCHANGE(before##fcollect##after, T, all_gather(As dest, As source, nelems)) \
  FARHEAP_NVSHMEM_EXCHANGE(before##alltoall##after, T, all_to_all(As dest, As source, nelems))
#define FARHEAP_NVSHMEM_MOVES(N, T) FARHEAP_NVSHMEM_MOVES_AS(N##_, , T, )

#define FARHEAP_NVSHMEM_REDUCTION(name, how, T) \
  FARHEAP_NVSHMEM_EXCHANGE(name, T, all_reduce(dest, source, nelems, Reduce::how)) \
  FARHEAP_NVSHMEM_EXCHANGE(name##scatter, T, reduce_scatter(dest, source, nelems, Reduce::how))
#define FARHEAP_NVSHMEM_ARITHMETIC(N, T) \
  FARHEAP_NVSHMEM_REDUCTION(N##_sum_reduce, sum, T) FARHEAP_NVSHMEM_REDUCTION(N##_prod_reduce, product, T) \
  FARHEAP_NVSHMEM_REDUCTION(N##_min_reduce, min, T) FARHEAP_NVSHMEM_REDUCTION(N##_max_reduce, max, T)
#define FARHEAP_NVSHMEM_LOGIC(N, T) FARHEAP_NVSHMEM_REDUCTION(N##_and_reduce, bit_and, T) \
  FARHEAP_NVSHMEM_REDUCTION(N##_or_reduce, bit_or, T) FARHEAP_NVSHMEM_REDUCTION(N##_xor_reduce, bit_xor, T)

FARHEAP_NVSHMEM_ALL_TYPES(FARHEAP_NVSHMEM_MOVES)
FARHEAP_NVSHMEM_MOVES_AS(, mem, void, (Bits<8>*))
FARHEAP_NVSHMEM_ALL_TYPES(FARHEAP_NVSHMEM_ARITHMETIC)
FARHEAP_NVSHMEM_INTEGER_TYPES(FARHEAP_NVSHMEM_LOGIC)

// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace farheap::nvshmem::calls

using namespace farheap::nvshmem::calls;  // NOLINT(google-global-names-in-headers)
