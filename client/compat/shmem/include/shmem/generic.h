/* The routines whose type comes from their arguments: overloads in C++, and generic selections in C11. */
#ifndef FARHEAP_SHMEM_GENERIC_H
#define FARHEAP_SHMEM_GENERIC_H

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
#if defined(__cplusplus) && __cplusplus >= 201103L

extern "C++" {
/* They are templates so that they can stand beside the C functions shmem_swap and shmem_wait_until. */
#define FARHEAP_SHMEM_OVERLOAD(Result, name, generic, parameters, arguments) \
  template <class = void> Result shmem_##generic parameters { return shmem_##name arguments; }
#define FARHEAP_SHMEM_OVERLOAD_CTX(Result, name, generic, parameters, arguments) \
  template <class = void> Result shmem_##generic parameters { return shmem_##name arguments; } \
  template <class = void> Result shmem_##generic(shmem_ctx_t ctx, FARHEAP_SHMEM_LIST parameters) { \
    return shmem_ctx_##name(ctx, FARHEAP_SHMEM_LIST arguments); \
  }
FARHEAP_SHMEM_TYPED(FARHEAP_SHMEM_OVERLOAD, FARHEAP_SHMEM_OVERLOAD_CTX, _DISTINCT)

inline int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }
}

#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L

#define FARHEAP_SHMEM_FIRST(first, ...) (first)
#define FARHEAP_SHMEM_SECOND(first, second, ...) (second)
#define FARHEAP_SHMEM_FIFTH(first, second, third, fourth, fifth, ...) fifth

/* It is chosen, and so does not compile, where no routine takes the type. */
extern const struct farheap_shmem_no_such_routine* const openshmem_has_no_such_routine_for_this_type;

#define FARHEAP_SHMEM_CASES(T, routine) T*: routine, const T*: routine, volatile T*: routine,
#define FARHEAP_SHMEM_CASE(suffix, N, T) FARHEAP_SHMEM_CASES(T, shmem_##N##suffix)
#define FARHEAP_SHMEM_CTX_CASE(suffix, N, T) FARHEAP_SHMEM_CASES(T, shmem_ctx_##N##suffix)
#define FARHEAP_SHMEM_SELECT(pointer, cases) _Generic(pointer, cases default: openshmem_has_no_such_routine_for_this_type)

#define FARHEAP_SHMEM_BY_FIRST(Set, suffix, ...) \
  FARHEAP_SHMEM_SELECT(FARHEAP_SHMEM_FIRST(__VA_ARGS__, 0), Set(FARHEAP_SHMEM_CASE, suffix))(__VA_ARGS__)
#define FARHEAP_SHMEM_BY_SECOND(Set, suffix, ...) \
  FARHEAP_SHMEM_SELECT(FARHEAP_SHMEM_SECOND(__VA_ARGS__, 0), Set(FARHEAP_SHMEM_CASE, suffix))(__VA_ARGS__)
#define FARHEAP_SHMEM_AFTER_CTX(Set, suffix, ...) \
  _Generic(FARHEAP_SHMEM_FIRST(__VA_ARGS__, 0), \
    shmem_ctx_t: FARHEAP_SHMEM_SELECT(FARHEAP_SHMEM_SECOND(__VA_ARGS__, 0), Set(FARHEAP_SHMEM_CTX_CASE, suffix)), \
    default: FARHEAP_SHMEM_SELECT(FARHEAP_SHMEM_FIRST(__VA_ARGS__, 0), Set(FARHEAP_SHMEM_CASE, suffix)))(__VA_ARGS__)

#define shmem_p(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _p, __VA_ARGS__)
#define shmem_g(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _g, __VA_ARGS__)
#define shmem_put(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _put, __VA_ARGS__)
#define shmem_put_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _put_nbi, __VA_ARGS__)
#define shmem_get(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _get, __VA_ARGS__)
#define shmem_get_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _get_nbi, __VA_ARGS__)
#define shmem_put_signal(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _put_signal_nbi, __VA_ARGS__)
#define shmem_iput(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _iput, __VA_ARGS__)
#define shmem_iget(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_REAL_DISTINCT, _iget, __VA_ARGS__)
#define shmem_atomic_fetch(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_EXTENDED_DISTINCT, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_EXTENDED_DISTINCT, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_EXTENDED_DISTINCT, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_EXTENDED_DISTINCT, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_EXTENDED_DISTINCT, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_STANDARD_DISTINCT, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) FARHEAP_SHMEM_AFTER_CTX(FARHEAP_SHMEM_BITWISE_DISTINCT, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_fetch(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_EXTENDED_DISTINCT, _fetch, __VA_ARGS__)
#define shmem_set(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_EXTENDED_DISTINCT, _set, __VA_ARGS__)
#define shmem_swap(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_EXTENDED_DISTINCT, _swap, __VA_ARGS__)
#define shmem_cswap(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_STANDARD_DISTINCT, _cswap, __VA_ARGS__)
#define shmem_inc(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_STANDARD_DISTINCT, _inc, __VA_ARGS__)
#define shmem_finc(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_STANDARD_DISTINCT, _finc, __VA_ARGS__)
#define shmem_add(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_STANDARD_DISTINCT, _add, __VA_ARGS__)
#define shmem_fadd(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_STANDARD_DISTINCT, _fadd, __VA_ARGS__)
#define shmem_wait_until(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test, __VA_ARGS__)
#define shmem_test_all(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_all, __VA_ARGS__)
#define shmem_test_any(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_any, __VA_ARGS__)
#define shmem_test_some(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) FARHEAP_SHMEM_BY_FIRST(FARHEAP_SHMEM_WATCHED_DISTINCT, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _broadcast, __VA_ARGS__)
#define shmem_collect(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _collect, __VA_ARGS__)
#define shmem_fcollect(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_REAL_DISTINCT, _max_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_INTEGER_DISTINCT, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_INTEGER_DISTINCT, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_INTEGER_DISTINCT, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_NUMBER_DISTINCT, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) FARHEAP_SHMEM_BY_SECOND(FARHEAP_SHMEM_NUMBER_DISTINCT, _prod_reduce, __VA_ARGS__)

#define shmem_sync(...) FARHEAP_SHMEM_FIFTH(__VA_ARGS__, shmem_sync, 0, 0, shmem_team_sync, 0)(__VA_ARGS__)

#endif
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
