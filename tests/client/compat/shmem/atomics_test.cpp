// Every atomic, and locks.
#include <thread>

#include "tests/client/compat/shmem/world.hpp"

namespace farheap::testing {
namespace {

void expect_equal(long double found, long double wanted, const char* what) {
  EXPECT_EQ(found, wanted) << what;
}

/// A word on the next PE, between two that must stay 0. No two PEs' words hold the same.
template <class T>
struct Word {
  T* start(int value) const {
    shmem_barrier_all();
    words[1] = static_cast<T>(value);
    words[2] = static_cast<T>(me());
    shmem_barrier_all();
    return &words[1];
  }
  void expect(int value, const char* what) const {
    shmem_barrier_all();
    expect_equal(words[1], value, what);
    expect_equal(words[0], 0, "the word before");
    expect_equal(words[2], me(), "the word after");
  }
  void expect_fetched(int value, const char* what) {
    shmem_quiet();
    expect_equal(old, value, what);
  }

  Shared<T> words{3};
  T old{};
};

template <class T>
struct AtomicForms {
  Routine<void, T*, T> plain;
  Routine<T, T*, T> fetching;
  Routine<void, T*, T*, T> fetching_nbi;
};

/// Each PE's word is 12 + 16 * its number, and the operand is 10.
template <class T>
void check_atomics(const char* name, const AtomicForms<T>& forms, int (*result)(int)) {
  Word<T> word;
  const int mine = 12 + 16 * me();
  for (const bool in_context : {false, true}) {
    forms.plain(in_context, word.start(mine), 10, next());
    word.expect(result(mine), name);
    expect_equal(forms.fetching(in_context, word.start(mine), 10, next()), 12 + 16 * next(), name);
    word.expect(result(mine), name);
    forms.fetching_nbi(in_context, &word.old, word.start(mine + 1), 10, next());
    word.expect_fetched(13 + 16 * next(), name);
    word.expect(result(mine + 1), name);
  }
}

template <class T>
void check_fetch(const char* name, Routine<T, const T*> fetch, Routine<void, T*, const T*> fetch_nbi) {
  Word<T> word;
  for (const bool in_context : {false, true}) {
    expect_equal(fetch(in_context, word.start(me()), next()), next(), name);
    fetch_nbi(in_context, &word.old, word.start(9 + me()), next());
    word.expect_fetched(9 + next(), name);
    word.expect(9 + me(), name);
  }
}

template <class T>
void check_standard(const char* name, Routine<void, T*> inc, Routine<T, T*> fetch_inc,
                    Routine<void, T*, T*> fetch_inc_nbi, Routine<T, T*, T, T> cswap,
                    Routine<void, T*, T*, T, T> cswap_nbi) {
  Word<T> word;
  const auto theirs = [](T more) -> T { return next() + more; };
  for (const bool in_context : {false, true}) {
    T* place = word.start(me());
    inc(in_context, place, next());
    shmem_fence();
    expect_equal(fetch_inc(in_context, place, next()), theirs(1), name);
    fetch_inc_nbi(in_context, &word.old, place, next());
    word.expect_fetched(next() + 2, name);
    expect_equal(cswap(in_context, place, 99, 98, next()), theirs(3), name);
    expect_equal(cswap(in_context, place, theirs(3), theirs(20), next()), theirs(3), name);
    cswap_nbi(in_context, &word.old, place, theirs(20), theirs(30), next());
    word.expect_fetched(next() + 20, name);
    word.expect(me() + 30, name);
  }
}

template <class T>
void check_old(const char* name, T (*fetch)(const T*, int), void (*set)(T*, T, int), T (*swap)(T*, T, int)) {
  Word<T> word;
  T* place = word.start(me());
  expect_equal(fetch(place, next()), next(), name);
  expect_equal(swap(place, 40, next()), next(), name);
  word.expect(40, name);
  set(word.start(0), 41, next());
  word.expect(41, name);
}

template <class T>
void check_old(const char* name, void (*inc)(T*, int), T (*finc)(T*, int), void (*add)(T*, T, int),
               T (*fadd)(T*, T, int), T (*cswap)(T*, T, T, int)) {
  Word<T> word;
  T* place = word.start(3);
  inc(place, next());
  add(place, 5, next());
  shmem_quiet();
  expect_equal(finc(place, next()), 9, name);
  expect_equal(fadd(place, 7, next()), 10, name);
  expect_equal(cswap(place, 17, 2, next()), 17, name);
  word.expect(2, name);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECK_FORMS(FORMS, N, T, plain, fetching, result)                                      \
  check_atomics<T>(#N #plain, {FORMS(N##plain), FORMS(N##fetching), FORMS(N##fetching##_nbi)}, \
                   []([[maybe_unused]] int old) { return result; });
#define EXTENDED(FORMS, N, T)                                                     \
  CHECK_FORMS(FORMS, N, T, atomic_set, atomic_swap, 10)                           \
  check_fetch<T>(#N "fetch", FORMS(N##atomic_fetch), FORMS(N##atomic_fetch_nbi)); \
  check_old<T>(#N "old", shmem_##N##fetch, shmem_##N##set, shmem_##N##swap);
#define STANDARD(FORMS, N, T)                                                      \
  CHECK_FORMS(FORMS, N, T, atomic_add, atomic_fetch_add, old + 10)                 \
  check_standard<T>(#N "inc", FORMS(N##atomic_inc), FORMS(N##atomic_fetch_inc),    \
                    FORMS(N##atomic_fetch_inc_nbi), FORMS(N##atomic_compare_swap), \
                    FORMS(N##atomic_compare_swap_nbi));                            \
  check_old<T>(#N "old", shmem_##N##inc, shmem_##N##finc, shmem_##N##add, shmem_##N##fadd, shmem_##N##cswap);
#define BITWISE(FORMS, N, T)                                       \
  CHECK_FORMS(FORMS, N, T, atomic_and, atomic_fetch_and, old & 10) \
  CHECK_FORMS(FORMS, N, T, atomic_or, atomic_fetch_or, old | 10)   \
  CHECK_FORMS(FORMS, N, T, atomic_xor, atomic_fetch_xor, old ^ 10)
#define CHECK_EXTENDED(N, T) EXTENDED(BOTH, N##_, T) EXTENDED(OVERLOADS, , T)
#define CHECK_STANDARD(N, T) STANDARD(BOTH, N##_, T) STANDARD(OVERLOADS, , T)
#define CHECK_BITWISE(N, T) BITWISE(BOTH, N##_, T) BITWISE(OVERLOADS, , T)
// NOLINTEND(bugprone-macro-parentheses)

TEST(Atomics, OfTheExtendedTypes) { EXTENDED_TYPES(CHECK_EXTENDED); }

TEST(Atomics, OfTheStandardTypes) { STANDARD_TYPES(CHECK_STANDARD); }

TEST(Atomics, OfTheBitwiseTypes) { BITWISE_TYPES(CHECK_BITWISE); }

TEST(Locks, KeepThreadsAndPesApart) {
  static long lock = 0;
  static int total = 0;
  constexpr int kRounds = 25;
  const auto count = [](bool tries) {
    for (int round = 0; round < kRounds; ++round) {
      if (!tries) shmem_set_lock(&lock);
      while (tries && shmem_test_lock(&lock) != 0) std::this_thread::yield();
      shmem_int_p(&total, shmem_int_g(&total, 0) + 1, 0);
      shmem_clear_lock(&lock);
    }
  };
  std::thread other(count, me() == 0);
  count(false);
  other.join();
  shmem_barrier_all();
  EXPECT_EQ(shmem_int_g(&total, 0), 2 * kRounds * pes());
  EXPECT_EQ(lock, 0);
}

TEST(Locks, OneThatIsHeldIsNotTaken) {
  const Shared<long> lock(1);
  if (me() == 0) shmem_set_lock(lock);
  shmem_barrier_all();
  EXPECT_EQ(shmem_test_lock(lock), 1);
  shmem_barrier_all();
  if (me() == 0) shmem_clear_lock(lock);
}

}  // namespace
}  // namespace farheap::testing
