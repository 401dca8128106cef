/* Every generic selection of C11, for every type. One that chose another type's routine would not compile,
 * since warnings are errors here; the values show that it chose the right operation. Each PE works on itself.
 */
#include <shmem.h>
#include <stdio.h>

static int wrong;
static int me;

#define EXPECT(condition) (wrong += !(condition) && printf("line %d: %s\n", __LINE__, #condition))
#define AFTER(call, condition) (call, shmem_quiet(), EXPECT(condition))
#define LIST(...) __VA_ARGS__

/* clang-format off */
/* `C` is nothing, or a context and a comma, in parentheses. */
#define TRANSFERS(C) \
  AFTER(shmem_p(LIST C a, 1, me), shmem_g(LIST C from, me) == 1); \
  AFTER((*a = 2, shmem_put(LIST C b, from, 1, me)), *b == 2); \
  AFTER((*a = 3, shmem_put_nbi(LIST C b, from, 1, me)), *b == 3); \
  AFTER((*a = 4, shmem_get(LIST C b, from, 1, me)), *b == 4); \
  AFTER((*a = 5, shmem_get_nbi(LIST C b, from, 1, me)), *b == 5); \
  AFTER((*a = 6, shmem_iput(LIST C b, from, 1, 1, 1, me)), *b == 6); \
  AFTER((*a = 7, shmem_iget(LIST C b, from, 1, 1, 1, me)), *b == 7); \
  AFTER(shmem_put_signal(LIST C b, from, 1, &signal, 8, SHMEM_SIGNAL_SET, me), signal == 8); \
  AFTER(shmem_put_signal_nbi(LIST C b, from, 1, &signal, 1, SHMEM_SIGNAL_ADD, me), signal == 9);
#define UPDATES(C, plain, fetching, result) \
  AFTER((*a = 12, shmem_##plain(LIST C a, 10, me)), *a == (result)); \
  AFTER((*a = 12, *b = shmem_##fetching(LIST C a, 10, me)), *a == (result) && *b == 12); \
  AFTER((*a = 12, *b = 0, shmem_##fetching##_nbi(LIST C b, a, 10, me)), *a == (result) && *b == 12);
#define EXTENDED_ATOMICS(C) UPDATES(C, atomic_set, atomic_swap, 10) \
  AFTER(shmem_atomic_fetch_nbi(LIST C b, from, me), *b == 10 && shmem_atomic_fetch(LIST C from, me) == 10); \
  AFTER(shmem_set(a, 1, me), shmem_swap(a, 2, me) == 1 && shmem_fetch(from, me) == 2);
#define STANDARD_ATOMICS(C) UPDATES(C, atomic_add, atomic_fetch_add, 22) \
  AFTER(shmem_atomic_inc(LIST C a, me), shmem_atomic_fetch_inc(LIST C a, me) == 23); \
  AFTER(shmem_atomic_fetch_inc_nbi(LIST C b, a, me), *b == 24 && shmem_atomic_compare_swap(LIST C a, 25, 1, me) == 25); \
  AFTER(shmem_atomic_compare_swap_nbi(LIST C b, a, 1, 2, me), *b == 1 && *a == 2); \
  AFTER((shmem_inc(a, me), shmem_add(a, 2, me)), shmem_finc(a, me) == 5 && shmem_fadd(a, 2, me) == 6); \
  EXPECT(shmem_cswap(a, 8, 0, me) == 8 && *a == 0);
#define BITWISE_ATOMICS(C) UPDATES(C, atomic_and, atomic_fetch_and, 8) UPDATES(C, atomic_or, atomic_fetch_or, 14) \
  UPDATES(C, atomic_xor, atomic_fetch_xor, 6)
#define SEARCHES(vector, value) \
  shmem_wait_until_all##vector(a, 1, NULL, SHMEM_CMP_EQ, value); \
  EXPECT(shmem_wait_until_any##vector(a, 1, NULL, SHMEM_CMP_EQ, value) == 0); \
  EXPECT(shmem_wait_until_some##vector(a, 1, &index, NULL, SHMEM_CMP_EQ, value) == 1); \
  EXPECT(shmem_test_all##vector(a, 1, NULL, SHMEM_CMP_NE, value) == 0); \
  EXPECT(shmem_test_any##vector(a, 1, NULL, SHMEM_CMP_NE, value) == SIZE_MAX); \
  EXPECT(shmem_test_some##vector(a, 1, &index, NULL, SHMEM_CMP_NE, value) == 0);
#define WAITS \
  *a = *b = 3; \
  shmem_wait_until(a, SHMEM_CMP_EQ, 3); \
  EXPECT(shmem_test(a, SHMEM_CMP_EQ, 3)); \
  SEARCHES(, 3) SEARCHES(_vector, b)
#define ALONE(verb, ...) (*a = 3, *b = 0, EXPECT(shmem_##verb(alone, b, from, __VA_ARGS__) == 0 && *b == 3));
#define MOVES ALONE(broadcast, 1, 0) ALONE(collect, 1) ALONE(fcollect, 1) ALONE(alltoall, 1) ALONE(alltoalls, 1, 1, 1)
/* PE 0 gives 6, PE 1 gives 3, and any other what changes nothing. */
#define REDUCE(verb, neutral, result) \
  (*a = me == 0 ? 6 : me == 1 ? 3 : (neutral), EXPECT(shmem_##verb(SHMEM_TEAM_WORLD, b, from, 1) == 0 && *b == (result)));

#define WITH(T, checks) { static T a[1], b[1]; const T* from = a; checks }
#define IN_BOTH(checks) checks(()) checks((SHMEM_CTX_DEFAULT, ))
#define NUMBER(T, more) WITH(T, REDUCE(sum_reduce, 0, 9) REDUCE(prod_reduce, 1, 18) more)
#define REAL(T, more) NUMBER(T, IN_BOTH(TRANSFERS) MOVES REDUCE(min_reduce, 5, 3) REDUCE(max_reduce, 5, 6) more)
#define INTEGER(T, more) REAL(T, REDUCE(and_reduce, 7, 2) REDUCE(or_reduce, 0, 7) REDUCE(xor_reduce, 0, 5) more)
#define STANDARD(T, more) INTEGER(T, WAITS IN_BOTH(EXTENDED_ATOMICS) IN_BOTH(STANDARD_ATOMICS) more)
#define BITWISE(T) STANDARD(T, IN_BOTH(BITWISE_ATOMICS))

int count_wrong_generic_selections(void) {
  static uint64_t signal;
  static long work[SHMEM_SYNC_SIZE];
  size_t index;
  shmem_team_t alone, column;
  me = shmem_my_pe();
  shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &alone, NULL, 0, &column);

  NUMBER(float _Complex, ) NUMBER(double _Complex, )
  REAL(long double, ) REAL(float, IN_BOTH(EXTENDED_ATOMICS)) REAL(double, IN_BOTH(EXTENDED_ATOMICS))
  INTEGER(char, ) INTEGER(signed char, ) INTEGER(unsigned char, ) INTEGER(short, WAITS) INTEGER(unsigned short, WAITS)
  STANDARD(long long, )
  BITWISE(int) BITWISE(long) BITWISE(unsigned) BITWISE(unsigned long) BITWISE(unsigned long long)

  EXPECT(shmem_sync(column) == 0);
  shmem_sync(0, 0, shmem_n_pes(), work);
  return wrong;
}
/* clang-format on */
