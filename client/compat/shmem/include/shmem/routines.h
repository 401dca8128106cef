/* Every routine of OpenSHMEM, once. The declarations, the C++ overloads and the library's definitions are all
 * made from this table.
 *
 * An entry is `X(Result, name, generic, (parameters), (arguments))`. `name` follows "shmem_". `generic` is
 * the name of the function in the library that does the work, and for a typed routine also of its overloads.
 * Where `C` takes the place of `X`, the routine has a second form that follows "shmem_ctx_" and takes a
 * context. */
#ifndef FARHEAP_SHMEM_ROUTINES_H
#define FARHEAP_SHMEM_ROUTINES_H

#include "types.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
#define FARHEAP_SHMEM_LIST(...) __VA_ARGS__

#define FARHEAP_SHMEM_SET_UP(X) \
  X(void, init, init, (void), ()) \
  X(int, init_thread, init_thread, (int requested, int* provided), (requested, provided)) \
  X(void, query_thread, query_thread, (int* provided), (provided)) \
  X(void, finalize, finalize, (void), ()) \
  X(void, global_exit, global_exit, (int status), (status)) \
  X(int, my_pe, my_pe, (void), ()) \
  X(int, n_pes, n_pes, (void), ()) \
  X(int, pe_accessible, pe_accessible, (int pe), (pe)) \
  X(int, addr_accessible, addr_accessible, (const void* addr, int pe), (addr, pe)) \
  X(void*, ptr, ptr, (const void* dest, int pe), (dest, pe)) \
  X(void, info_get_version, info_get_version, (int* major, int* minor), (major, minor)) \
  X(void, info_get_name, info_get_name, (char* name), (name)) \
  X(void, pcontrol, pcontrol, (int level, ...), (level)) \
  X(void*, malloc, allocate, (size_t size), (size)) \
  X(void*, malloc_with_hints, allocate, (size_t size, long hints), (size, hints)) \
  X(void*, calloc, allocate_array, (size_t count, size_t size), (count, size)) \
  X(void*, align, align, (size_t alignment, size_t size), (alignment, size)) \
  X(void*, realloc, reallocate, (void* ptr, size_t size), (ptr, size)) \
  X(void, free, release, (void* ptr), (ptr))

/* These are deprecated, and their names have no prefix. */
#define FARHEAP_SHMEM_UNPREFIXED(X) \
  X(void, start_pes, start_pes, (int npes), (npes)) \
  X(int, _my_pe, my_pe, (void), ()) \
  X(int, _num_pes, n_pes, (void), ()) \
  X(void*, shmalloc, allocate, (size_t size), (size)) \
  X(void*, shmemalign, align, (size_t alignment, size_t size), (alignment, size)) \
  X(void*, shrealloc, reallocate, (void* ptr, size_t size), (ptr, size)) \
  X(void, shfree, release, (void* ptr), (ptr))

#define FARHEAP_SHMEM_TEAMS(X) \
  X(int, team_my_pe, team_my_pe, (shmem_team_t team), (team)) \
  X(int, team_n_pes, team_n_pes, (shmem_team_t team), (team)) \
  X(int, team_get_config, team_get_config, (shmem_team_t team, long mask, shmem_team_config_t* config), \
    (team, mask, config)) \
  X(int, team_translate_pe, team_translate_pe, (shmem_team_t from, int pe, shmem_team_t to), (from, pe, to)) \
  X(void*, team_ptr, team_ptr, (shmem_team_t team, const void* dest, int pe), (team, dest, pe)) \
  X(int, team_split_strided, team_split_strided, \
    (shmem_team_t parent, int pe_start, int pe_stride, int pe_size, const shmem_team_config_t* config, long mask, \
     shmem_team_t* team), (parent, pe_start, pe_stride, pe_size, config, mask, team)) \
  X(int, team_split_2d, team_split_2d, \
    (shmem_team_t parent, int xrange, const shmem_team_config_t* x_config, long x_mask, shmem_team_t* x_team, \
     const shmem_team_config_t* y_config, long y_mask, shmem_team_t* y_team), \
    (parent, xrange, x_config, x_mask, x_team, y_config, y_mask, y_team)) \
  X(void, team_destroy, team_destroy, (shmem_team_t team), (team)) \
  X(int, team_create_ctx, team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t* ctx), (team, options, ctx)) \
  X(int, ctx_create, ctx_create, (long options, shmem_ctx_t* ctx), (options, ctx)) \
  X(int, ctx_get_team, ctx_get_team, (shmem_ctx_t ctx, shmem_team_t* team), (ctx, team)) \
  X(void, ctx_destroy, quiet, (shmem_ctx_t ctx), (ctx))

#define FARHEAP_SHMEM_ORDER(X) \
  X(void, fence, fence, (void), ()) \
  X(void, ctx_fence, fence, (shmem_ctx_t ctx), (ctx)) \
  X(void, quiet, quiet, (void), ()) \
  X(void, ctx_quiet, quiet, (shmem_ctx_t ctx), (ctx)) \
  X(void, barrier_all, barrier_all, (void), ()) \
  X(void, sync_all, sync_all, (void), ()) \
  X(int, team_sync, team_sync, (shmem_team_t team), (team)) \
  X(void, barrier, barrier_on_set, (FARHEAP_SHMEM_SET, long* sync), (FARHEAP_SHMEM_THE_SET, sync)) \
  X(void, sync, sync_on_set, (FARHEAP_SHMEM_SET, long* sync), (FARHEAP_SHMEM_THE_SET, sync)) \
  X(void, set_lock, set_lock, (long* lock), (lock)) \
  X(int, test_lock, test_lock, (long* lock), (lock)) \
  X(void, clear_lock, clear_lock, (long* lock), (lock)) \
  X(uint64_t, signal_fetch, signal_fetch, (const uint64_t* sig_addr), (sig_addr)) \
  X(uint64_t, signal_wait_until, signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t value), \
    (sig_addr, cmp, value))

/* ---- Transfers. A typed routine is `N##_put`; an untyped one is `put##W`, and its `As` says how wide. ---- */

#define FARHEAP_SHMEM_COPY(C, name, generic, T, As) \
  C(void, name, generic, (T* dest, const T* source, size_t nelems, int pe), (As dest, As source, nelems, pe))
#define FARHEAP_SHMEM_SIGNALLING(C, name, generic, T, As) \
  C(void, name, generic, \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, int pe), \
    (As dest, As source, nelems, sig_addr, signal, sig_op, pe))
#define FARHEAP_SHMEM_STRIDED(C, name, generic, T, As) \
  C(void, name, generic, (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
    (As dest, As source, dst, sst, nelems, pe))

#define FARHEAP_SHMEM_TRANSFERS(C, N, T) \
  C(void, N##_p, p, (T* dest, T value, int pe), (dest, value, pe)) \
  C(T, N##_g, g, (const T* source, int pe), (source, pe)) \
  FARHEAP_SHMEM_COPY(C, N##_put, put, T, ) FARHEAP_SHMEM_COPY(C, N##_put_nbi, put_nbi, T, ) \
  FARHEAP_SHMEM_COPY(C, N##_get, get, T, ) FARHEAP_SHMEM_COPY(C, N##_get_nbi, get_nbi, T, ) \
  FARHEAP_SHMEM_SIGNALLING(C, N##_put_signal, put_signal, T, ) \
  FARHEAP_SHMEM_SIGNALLING(C, N##_put_signal_nbi, put_signal_nbi, T, ) \
  FARHEAP_SHMEM_STRIDED(C, N##_iput, iput, T, ) FARHEAP_SHMEM_STRIDED(C, N##_iget, iget, T, )
#define FARHEAP_SHMEM_UNTYPED_TRANSFERS(C, W, As) \
  FARHEAP_SHMEM_COPY(C, put##W, put, void, As) FARHEAP_SHMEM_COPY(C, put##W##_nbi, put_nbi, void, As) \
  FARHEAP_SHMEM_COPY(C, get##W, get, void, As) FARHEAP_SHMEM_COPY(C, get##W##_nbi, get_nbi, void, As) \
  FARHEAP_SHMEM_SIGNALLING(C, put##W##_signal, put_signal, void, As) \
  FARHEAP_SHMEM_SIGNALLING(C, put##W##_signal_nbi, put_signal_nbi, void, As)
#define FARHEAP_SHMEM_SIZED_TRANSFERS(C, W) FARHEAP_SHMEM_UNTYPED_TRANSFERS(C, W, (Bits<W>*)) \
  FARHEAP_SHMEM_STRIDED(C, iput##W, iput, void, (Bits<W>*)) FARHEAP_SHMEM_STRIDED(C, iget##W, iget, void, (Bits<W>*))

/* ---- Atomics ---- */

#define FARHEAP_SHMEM_ARITHMETIC(C, N, T, plain, fetching, fetching_nbi) \
  C(void, N##plain, plain, (T* dest, T value, int pe), (dest, value, pe)) \
  C(T, N##fetching, fetching, (T* dest, T value, int pe), (dest, value, pe)) \
  C(void, N##fetching_nbi, fetching_nbi, (T* fetch, T* dest, T value, int pe), (fetch, dest, value, pe))

#define FARHEAP_SHMEM_EXTENDED_ATOMICS(C, N, T) \
  C(T, N##_atomic_fetch, atomic_fetch, (const T* source, int pe), (source, pe)) \
  C(void, N##_atomic_fetch_nbi, atomic_fetch_nbi, (T* fetch, const T* source, int pe), (fetch, source, pe)) \
  FARHEAP_SHMEM_ARITHMETIC(C, N##_, T, atomic_set, atomic_swap, atomic_swap_nbi)
#define FARHEAP_SHMEM_STANDARD_ATOMICS(C, N, T) \
  C(T, N##_atomic_compare_swap, atomic_compare_swap, (T* dest, T cond, T value, int pe), (dest, cond, value, pe)) \
  C(void, N##_atomic_compare_swap_nbi, atomic_compare_swap_nbi, (T* fetch, T* dest, T cond, T value, int pe), \
    (fetch, dest, cond, value, pe)) \
  C(void, N##_atomic_inc, atomic_inc, (T* dest, int pe), (dest, pe)) \
  C(T, N##_atomic_fetch_inc, atomic_fetch_inc, (T* dest, int pe), (dest, pe)) \
  C(void, N##_atomic_fetch_inc_nbi, atomic_fetch_inc_nbi, (T* fetch, T* dest, int pe), (fetch, dest, pe)) \
  FARHEAP_SHMEM_ARITHMETIC(C, N##_, T, atomic_add, atomic_fetch_add, atomic_fetch_add_nbi)
#define FARHEAP_SHMEM_BITWISE_ATOMICS(C, N, T) \
  FARHEAP_SHMEM_ARITHMETIC(C, N##_, T, atomic_and, atomic_fetch_and, atomic_fetch_and_nbi) \
  FARHEAP_SHMEM_ARITHMETIC(C, N##_, T, atomic_or, atomic_fetch_or, atomic_fetch_or_nbi) \
  FARHEAP_SHMEM_ARITHMETIC(C, N##_, T, atomic_xor, atomic_fetch_xor, atomic_fetch_xor_nbi)

#define FARHEAP_SHMEM_OLD_EXTENDED_ATOMICS(X, N, T) \
  X(T, N##_fetch, fetch, (const T* source, int pe), (source, pe)) \
  X(void, N##_set, set, (T* dest, T value, int pe), (dest, value, pe)) \
  X(T, N##_swap, swap, (T* dest, T value, int pe), (dest, value, pe))
#define FARHEAP_SHMEM_OLD_STANDARD_ATOMICS(X, N, T) \
  X(T, N##_cswap, cswap, (T* dest, T cond, T value, int pe), (dest, cond, value, pe)) \
  X(void, N##_inc, inc, (T* dest, int pe), (dest, pe)) \
  X(T, N##_finc, finc, (T* dest, int pe), (dest, pe)) \
  X(void, N##_add, add, (T* dest, T value, int pe), (dest, value, pe)) \
  X(T, N##_fadd, fadd, (T* dest, T value, int pe), (dest, value, pe))

/* ---- Waits and tests. `V` is what the words are compared with: a value, or a vector of them. ---- */

#define FARHEAP_SHMEM_WATCH(X, Result, N, T, generic, V) \
  X(Result, N##generic, generic, (T* ivars, size_t nelems, const int* status, int cmp, V value), \
    (ivars, nelems, status, cmp, value))
#define FARHEAP_SHMEM_WATCH_SOME(X, N, T, generic, V) \
  X(size_t, N##generic, generic, (T* ivars, size_t nelems, size_t* indices, const int* status, int cmp, V value), \
    (ivars, nelems, indices, status, cmp, value))
#define FARHEAP_SHMEM_WATCHES(X, Result, N, T, verb) \
  X(Result, N##verb, verb, (T* ivar, int cmp, T value), (ivar, cmp, value)) \
  FARHEAP_SHMEM_WATCH(X, Result, N, T, verb##_all, T) FARHEAP_SHMEM_WATCH(X, Result, N, T, verb##_all_vector, T*) \
  FARHEAP_SHMEM_WATCH(X, size_t, N, T, verb##_any, T) FARHEAP_SHMEM_WATCH(X, size_t, N, T, verb##_any_vector, T*) \
  FARHEAP_SHMEM_WATCH_SOME(X, N, T, verb##_some, T) FARHEAP_SHMEM_WATCH_SOME(X, N, T, verb##_some_vector, T*)
#define FARHEAP_SHMEM_WAITS(X, N, T) FARHEAP_SHMEM_WATCHES(X, void, N##_, T, wait_until) FARHEAP_SHMEM_WATCHES(X, int, N##_, T, test)
#define FARHEAP_SHMEM_OLD_WAIT(X, N, T) X(void, N##_wait, wait, (T* ivar, T value), (ivar, value))

/* ---- Collectives on teams ---- */

#define FARHEAP_SHMEM_EXCHANGE(X, name, generic, T, As) \
  X(int, name, generic, (shmem_team_t team, T* dest, const T* source, size_t nelems), (team, As dest, As source, nelems))
#define FARHEAP_SHMEM_MOVES_AS(X, before, after, T, As) \
  X(int, before##broadcast##after, broadcast, (shmem_team_t team, T* dest, const T* source, size_t nelems, int pe_root), \
    (team, As dest, As source, nelems, pe_root)) \
  X(int, before##alltoalls##after, alltoalls, \
    (shmem_team_t team, T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
    (team, As dest, As source, dst, sst, nelems)) \
  FARHEAP_SHMEM_EXCHANGE(X, before##alltoall##after, alltoall, T, As) \
  FARHEAP_SHMEM_EXCHANGE(X, before##collect##after, collect, T, As) \
  FARHEAP_SHMEM_EXCHANGE(X, before##fcollect##after, fcollect, T, As)
#define FARHEAP_SHMEM_MOVES(X, N, T) FARHEAP_SHMEM_MOVES_AS(X, N##_, , T, )

#define FARHEAP_SHMEM_REDUCE(X, N, T, generic) FARHEAP_SHMEM_EXCHANGE(X, N##generic, generic, T, )
#define FARHEAP_SHMEM_BITWISE_REDUCTIONS(X, N, T) \
  FARHEAP_SHMEM_REDUCE(X, N##_, T, and_reduce) FARHEAP_SHMEM_REDUCE(X, N##_, T, or_reduce) FARHEAP_SHMEM_REDUCE(X, N##_, T, xor_reduce)
#define FARHEAP_SHMEM_EXTREMES(X, N, T) FARHEAP_SHMEM_REDUCE(X, N##_, T, min_reduce) FARHEAP_SHMEM_REDUCE(X, N##_, T, max_reduce)
#define FARHEAP_SHMEM_TOTALS(X, N, T) FARHEAP_SHMEM_REDUCE(X, N##_, T, sum_reduce) FARHEAP_SHMEM_REDUCE(X, N##_, T, prod_reduce)

/* ---- Collectives on active sets, which are deprecated ---- */

#define FARHEAP_SHMEM_SET int pe_start, int log_pe_stride, int pe_size
#define FARHEAP_SHMEM_THE_SET (ActiveSet{pe_start, log_pe_stride, pe_size})

#define FARHEAP_SHMEM_EXCHANGE_ON_SET(X, W, verb) \
  X(void, verb##W, verb##_on_set, (void* dest, const void* source, size_t nelems, FARHEAP_SHMEM_SET, long* sync), \
    (FARHEAP_SHMEM_THE_SET, sync, (Bits<W>*)dest, (Bits<W>*)source, nelems))
#define FARHEAP_SHMEM_MOVES_ON_SET(X, W) \
  X(void, broadcast##W, broadcast_on_set, \
    (void* dest, const void* source, size_t nelems, int pe_root, FARHEAP_SHMEM_SET, long* sync), \
    (FARHEAP_SHMEM_THE_SET, sync, (Bits<W>*)dest, (Bits<W>*)source, nelems, pe_root)) \
  X(void, alltoalls##W, alltoalls_on_set, \
    (void* dest, const void* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, FARHEAP_SHMEM_SET, long* sync), \
    (FARHEAP_SHMEM_THE_SET, sync, (Bits<W>*)dest, (Bits<W>*)source, dst, sst, nelems)) \
  FARHEAP_SHMEM_EXCHANGE_ON_SET(X, W, alltoall) FARHEAP_SHMEM_EXCHANGE_ON_SET(X, W, collect) \
  FARHEAP_SHMEM_EXCHANGE_ON_SET(X, W, fcollect)

#define FARHEAP_SHMEM_TO_ALL(X, name, how, T) \
  X(void, name, to_all<Reduce::how>, (T* dest, const T* source, int nreduce, FARHEAP_SHMEM_SET, T* work, long* sync), \
    (FARHEAP_SHMEM_THE_SET, sync, work, dest, source, nreduce))
#define FARHEAP_SHMEM_BITWISE_TO_ALL(X, N, T) FARHEAP_SHMEM_TO_ALL(X, N##_and_to_all, bit_and, T) \
  FARHEAP_SHMEM_TO_ALL(X, N##_or_to_all, bit_or, T) FARHEAP_SHMEM_TO_ALL(X, N##_xor_to_all, bit_xor, T)
#define FARHEAP_SHMEM_EXTREMES_TO_ALL(X, N, T) \
  FARHEAP_SHMEM_TO_ALL(X, N##_min_to_all, min, T) FARHEAP_SHMEM_TO_ALL(X, N##_max_to_all, max, T)
#define FARHEAP_SHMEM_TOTALS_TO_ALL(X, N, T) \
  FARHEAP_SHMEM_TO_ALL(X, N##_sum_to_all, sum, T) FARHEAP_SHMEM_TO_ALL(X, N##_prod_to_all, product, T)

/* ---- The whole ---- */

/* The routines that have overloads. `D` is empty for all types, or _DISTINCT. */
#define FARHEAP_SHMEM_TYPED(X, C, D) \
  FARHEAP_SHMEM_REAL##D(FARHEAP_SHMEM_TRANSFERS, C) \
  FARHEAP_SHMEM_EXTENDED##D(FARHEAP_SHMEM_EXTENDED_ATOMICS, C) \
  FARHEAP_SHMEM_STANDARD##D(FARHEAP_SHMEM_STANDARD_ATOMICS, C) \
  FARHEAP_SHMEM_BITWISE##D(FARHEAP_SHMEM_BITWISE_ATOMICS, C) \
  FARHEAP_SHMEM_EXTENDED##D(FARHEAP_SHMEM_OLD_EXTENDED_ATOMICS, X) \
  FARHEAP_SHMEM_STANDARD##D(FARHEAP_SHMEM_OLD_STANDARD_ATOMICS, X) \
  FARHEAP_SHMEM_WATCHED##D(FARHEAP_SHMEM_WAITS, X) \
  FARHEAP_SHMEM_REAL##D(FARHEAP_SHMEM_MOVES, X) \
  FARHEAP_SHMEM_INTEGER##D(FARHEAP_SHMEM_BITWISE_REDUCTIONS, X) \
  FARHEAP_SHMEM_REAL##D(FARHEAP_SHMEM_EXTREMES, X) \
  FARHEAP_SHMEM_NUMBER##D(FARHEAP_SHMEM_TOTALS, X)

#define FARHEAP_SHMEM_ROUTINES(X, C) \
  FARHEAP_SHMEM_SET_UP(X) FARHEAP_SHMEM_TEAMS(X) FARHEAP_SHMEM_ORDER(X) FARHEAP_SHMEM_TYPED(X, C, ) \
  FARHEAP_SHMEM_UNTYPED_TRANSFERS(C, mem, (Bits<8>*)) \
  FARHEAP_SHMEM_SIZED_TRANSFERS(C, 8) FARHEAP_SHMEM_SIZED_TRANSFERS(C, 16) FARHEAP_SHMEM_SIZED_TRANSFERS(C, 32) \
  FARHEAP_SHMEM_SIZED_TRANSFERS(C, 64) FARHEAP_SHMEM_SIZED_TRANSFERS(C, 128) \
  FARHEAP_SHMEM_MOVES_AS(X, , mem, void, (Bits<8>*)) \
  FARHEAP_SHMEM_MOVES_ON_SET(X, 32) FARHEAP_SHMEM_MOVES_ON_SET(X, 64) \
  FARHEAP_SHMEM_INTEGER(FARHEAP_SHMEM_BITWISE_TO_ALL, X) \
  FARHEAP_SHMEM_REAL(FARHEAP_SHMEM_EXTREMES_TO_ALL, X) \
  FARHEAP_SHMEM_NUMBER(FARHEAP_SHMEM_TOTALS_TO_ALL, X) \
  FARHEAP_SHMEM_WATCHED(FARHEAP_SHMEM_OLD_WAIT, X) \
  X(void, wait, wait, (long* ivar, long value), (ivar, value)) \
  X(void, wait_until, wait_until, (long* ivar, int cmp, long value), (ivar, cmp, value)) \
  X(long, swap, swap, (long* dest, long value, int pe), (dest, value, pe))
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
