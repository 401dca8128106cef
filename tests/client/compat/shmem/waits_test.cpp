// Every wait and every test.
#include <array>
#include <set>

#include "tests/client/compat/shmem/world.hpp"

namespace farheap::testing {
namespace {

/// `Answer` is what the forms on one word and on all return. `V` is a value or a vector of them.
template <class Answer, class T, class V>
struct Searches {
  Answer (*all)(T*, size_t, const int*, int, V);
  size_t (*any)(T*, size_t, const int*, int, V);
  size_t (*some)(T*, size_t, size_t*, const int*, int, V);
};

void expect_index(std::size_t found, std::size_t wanted) { EXPECT_EQ(found, wanted); }

/// The words are 1, 5, 9 and 5, and only the second and the fourth equal `five`.
template <class Answer, class T, class V>
void check(const Searches<Answer, T, V>& routines, T* words, V five) {
  constexpr std::array kOnlyLast{1, 1, 0, 0};
  constexpr std::array kOnlyFives{1, 0, 1, 0};
  constexpr std::array kNone{1, 1, 1, 1};
  std::array<size_t, 4> indices{};
  expect_index(routines.any(words, 4, kOnlyLast.data(), SHMEM_CMP_EQ, five), 3);
  expect_index(routines.any(words, 4, kNone.data(), SHMEM_CMP_EQ, five), SIZE_MAX);
  expect_index(routines.some(words, 4, indices.data(), nullptr, SHMEM_CMP_EQ, five), 2);
  expect_index(indices[0] * 10 + indices[1], 13);
  expect_index(routines.some(words, 0, indices.data(), nullptr, SHMEM_CMP_EQ, five), 0);
  routines.all(words, 4, kOnlyFives.data(), SHMEM_CMP_EQ, five);
  if constexpr (!std::is_void_v<Answer>) {
    expect_index(routines.all(words, 4, kOnlyFives.data(), SHMEM_CMP_EQ, five), 1);
    expect_index(routines.all(words, 4, kNone.data(), SHMEM_CMP_EQ, five), 1);
    expect_index(routines.all(words, 4, nullptr, SHMEM_CMP_EQ, five), 0);
    expect_index(routines.any(words, 4, kOnlyFives.data(), SHMEM_CMP_NE, five), SIZE_MAX);
    expect_index(routines.some(words, 4, indices.data(), kOnlyFives.data(), SHMEM_CMP_NE, five), 0);
  }
}

template <class T>
void check(const char* name, void (*wait)(T*, T), void (*wait_until)(T*, int, T), int (*test)(T*, int, T),
           Searches<void, T, T> waits, Searches<void, T, T*> vector_waits, Searches<int, T, T> tests,
           Searches<int, T, T*> vector_tests) {
  SCOPED_TRACE(name);
  const Shared<T> words(4);
  const std::array<T, 4> values{1, 5, 9, 5};
  for (int i = 0; i < 4; ++i) {
    shmem_putmem(&words[i], &values[i], sizeof(T), next());
    i % 2 == 0 ? wait(&words[i], 0) : wait_until(&words[i], SHMEM_CMP_GE, values[i]);
    expect_index(words[i], values[i]);
  }

  std::size_t answers = 0;
  for (const int cmp : {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE}) {
    for (int i = 0; i < 3; ++i) answers = answers * 2 + test(&words[i], cmp, 5);
  }
  expect_index(answers, 0b010'101'001'011'100'110);
  expect_index(test(words, SHMEM_CMP_GT, static_cast<T>(-1)), std::is_signed_v<T>);

  std::array<T, 4> vector{0, 5, 0, 5};
  check(waits, words.get(), T{5});
  check(vector_waits, words.get(), vector.data());
  check(tests, words.get(), T{5});
  check(vector_tests, words.get(), vector.data());
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define SEARCHES(verb, vector) {shmem_##verb##_all##vector, shmem_##verb##_any##vector, shmem_##verb##_some##vector}
// clang-format on
#define CHECK_AS(wait, N, T)                                                               \
  check<T>(#N #T, wait, shmem_##N##wait_until, shmem_##N##test, SEARCHES(N##wait_until, ), \
           SEARCHES(N##wait_until, _vector), SEARCHES(N##test, ), SEARCHES(N##test, _vector));
#define CHECK(N, T) CHECK_AS(shmem_##N##_wait, N##_, T) CHECK_AS(shmem_##N##_wait, , T)
// NOLINTEND(bugprone-macro-parentheses)

TEST(Waits, OfEveryType){WATCHED_TYPES(CHECK) CHECK_AS(shmem_wait, , long)}

TEST(Waits, RepeatedSearchesForAnyWordComeToEach) {
  const Shared<int> words(6);
  words[0] = words[2] = words[3] = words[5] = 1;
  std::set<size_t> tested;
  std::set<size_t> awaited;
  for (int times = 0; times < 200; ++times) {
    tested.insert(shmem_int_test_any(words, 6, nullptr, SHMEM_CMP_EQ, 1));
    awaited.insert(shmem_int_wait_until_any(words, 6, nullptr, SHMEM_CMP_EQ, 1));
  }
  EXPECT_EQ(tested, (std::set<size_t>{0, 2, 3, 5}));
  EXPECT_EQ(awaited, tested);
}

}  // namespace
}  // namespace farheap::testing
