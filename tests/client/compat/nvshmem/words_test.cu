// The calls on single words: p and g, atomics, signals, waits and tests; and the barriers that order them.
// The same checks run on the host and in a kernel, and each leaves the number of its line if it fails.
#include <unistd.h>

#include <atomic>
#include <functional>

#include "tests/client/compat/nvshmem/world.cuh"
#include "tests/harness/delay.hpp"

namespace farheap::testing {
namespace {

// clang-format off
#define CHECK(...) if (!(__VA_ARGS__)) return __LINE__;
// Each type has a function of its own, since the compiler's time grows faster than a function's length.
#define WITH_WORD(Type, ...) { \
  struct Checks { __host__ __device__ __noinline__ static int failed_line(Type* word, [[maybe_unused]] int pe) { \
    using T [[maybe_unused]] = Type; __VA_ARGS__ return 0; } }; \
  if (const int line = Checks::failed_line(words, next())) return line; }
#define NUMBER(T, value) static_cast<T>(static_cast<float>(value))

#define ELEMENT(X, N, T) WITH_WORD(T, \
  nvshmem_##N##_p(word, NUMBER(T, 0), pe); nvshmem_##N##_p(word + 1, NUMBER(T, 100 + me()), pe); nvshmem_quiet(); \
  CHECK(static_cast<float>(nvshmem_##N##_g(word + 1, pe)) == 100 + me()) \
  CHECK(static_cast<float>(nvshmem_##N##_g(word, pe)) == 0))
#define UPDATE(N, plain, fetching, result) \
  nvshmem_##N##_atomic_set(word, 12, pe); nvshmem_fence(); nvshmem_##N##_##plain(word, 10, pe); nvshmem_quiet(); \
  CHECK(nvshmem_##N##_atomic_swap(word, 12, pe) == (result)) \
  CHECK(nvshmem_##N##_##fetching(word, 10, pe) == 12 && nvshmem_##N##_atomic_fetch(word, pe) == (result))
#define EXTENDED(X, N, T) WITH_WORD(T, UPDATE(N, atomic_set, atomic_swap, 10))
#define BITWISE(X, N, T) WITH_WORD(T, UPDATE(N, atomic_and, atomic_fetch_and, 8) \
  UPDATE(N, atomic_or, atomic_fetch_or, 14) UPDATE(N, atomic_xor, atomic_fetch_xor, 6))
#define STANDARD(X, N, T) WITH_WORD(T, UPDATE(N, atomic_add, atomic_fetch_add, 22) \
  nvshmem_##N##_atomic_inc(word, pe); nvshmem_quiet(); \
  CHECK(nvshmem_##N##_atomic_fetch_inc(word, pe) == 23 && nvshmem_##N##_atomic_compare_swap(word, 1, 2, pe) == 24) \
  CHECK(nvshmem_##N##_atomic_compare_swap(word, 24, 2, pe) == 24 && nvshmem_##N##_atomic_fetch(word, pe) == 2))

// The words are 1, 5 and 5, and `five` is that value or a vector of it.
#define SEARCHES(N, vector, five) \
  nvshmem_##N##_wait_until_all##vector(word, 3, skip_first, NVSHMEM_CMP_EQ, five); \
  CHECK(nvshmem_##N##_wait_until_any##vector(word, 3, nullptr, NVSHMEM_CMP_EQ, five) == 1) \
  CHECK(nvshmem_##N##_wait_until_any##vector(word, 1, skip_first, NVSHMEM_CMP_EQ, five) == SIZE_MAX) \
  CHECK(nvshmem_##N##_wait_until_some##vector(word, 3, found, nullptr, NVSHMEM_CMP_EQ, five) == 2 && found[1] == 2) \
  CHECK(nvshmem_##N##_test_all##vector(word, 3, skip_first, NVSHMEM_CMP_EQ, five) == 1) \
  CHECK(nvshmem_##N##_test_all##vector(word, 3, nullptr, NVSHMEM_CMP_EQ, five) == 0) \
  CHECK(nvshmem_##N##_test_any##vector(word, 3, nullptr, NVSHMEM_CMP_LT, five) == 0) \
  CHECK(nvshmem_##N##_test_any##vector(word, 3, nullptr, NVSHMEM_CMP_GT, five) == SIZE_MAX) \
  CHECK(nvshmem_##N##_test_some##vector(word, 3, found, nullptr, NVSHMEM_CMP_LE, five) == 3) \
  CHECK(nvshmem_##N##_test_some##vector(word, 3, found, skip_first, NVSHMEM_CMP_NE, five) == 0)
#define WAITS(X, N, Type) WITH_WORD(Type, \
  const int skip_first[3] = {1, 0, 0}; size_t found[3] = {}; T fives[3] = {5, 5, 5}; \
  nvshmem_##N##_put(word, fives, 3, me()); nvshmem_fence(); nvshmem_##N##_p(word, 1, me()); \
  nvshmem_##N##_wait_until(word, NVSHMEM_CMP_EQ, 1); \
  CHECK(nvshmem_##N##_test(word + 1, NVSHMEM_CMP_GE, 5) == 1 && nvshmem_##N##_test(word, NVSHMEM_CMP_GE, 5) == 0) \
  CHECK(nvshmem_##N##_test(word, NVSHMEM_CMP_GT, static_cast<T>(-1)) == std::is_signed_v<T>) \
  SEARCHES(N, , T{5}) SEARCHES(N, _vector, fives))
// clang-format on

enum Family { elements, atomics, waits, signals };

__host__ __device__ int failed_line(Family family, Pointer words) {
  if (family == elements) {
    ALL_TYPES(ELEMENT, )
  }
  if (family == atomics) {
    EXTENDED_TYPES(EXTENDED, ) STANDARD_TYPES(STANDARD, ) BITWISE_TYPES(BITWISE, )
  }
  if (family == waits) {
    WATCHED_TYPES(WAITS, )
  }
  if (family == signals) {
    nvshmemx_signal_op(words, 40, NVSHMEM_SIGNAL_SET, next());
    nvshmem_fence();
    nvshmemx_signal_op(words, 2, NVSHMEM_SIGNAL_ADD, next());
    CHECK(nvshmem_signal_wait_until(words, NVSHMEM_CMP_GT, 40) == 42 && nvshmem_signal_fetch(words) == 42)
  }
  return 0;
}

__global__ void find_failed_line(Family family, Pointer words, int* line) {
  *line = failed_line(family, words);
}

TEST(Words, FromTheHostAndFromAKernel) {
  for (const Family family : {elements, atomics, waits, signals}) {
    EXPECT_EQ(failed_line(family, Shared<uint64_t>(3).any()), 0) << "on the host";
    const Shared<uint64_t> words(3);
    const Shared<int> line(1);
    line.fill({-1});
    find_failed_line<<<1, 1>>>(family, words.any(), line);
    finish_kernels();
    EXPECT_EQ(line.values()[0], 0) << "in a kernel";
  }
}

// clang-format off
#define STREAM_ELEMENT(X, N, T) \
  nvshmemx_##N##_p_on_stream(words.any(), NUMBER(T, 7 + sizeof(T) + me()), next(), stream()); \
  nvshmemx_quiet_on_stream(stream()); \
  EXPECT_EQ(static_cast<float>(nvshmemx_##N##_g_on_stream(words.any(), next(), stream())), 7 + sizeof(T) + me()) << #N;
#define STREAM_WAITS(X, N, T) { \
  const auto ones = upload(std::vector<T>{1, 1}); \
  const auto write = [&] { nvshmem_##N##_put(words.any(), ones.get(), 2, me()); }; \
  expect_held([&] { nvshmemx_##N##_wait_until_on_stream(words.any(), NVSHMEM_CMP_EQ, 1, stream()); }, write); \
  expect_held([&] { nvshmemx_##N##_wait_until_all_on_stream(words.any(), 2, nullptr, NVSHMEM_CMP_GT, 0, stream()); }, write); \
  expect_held([&] { \
    nvshmemx_##N##_wait_until_all_vector_on_stream(words.any(), 2, nullptr, NVSHMEM_CMP_GE, ones.get(), stream()); }, write); }
// clang-format on

TEST(Words, OnAStream) {
  const Shared<uint64_t> words(2);
  ALL_TYPES(STREAM_ELEMENT, )
  nvshmem_barrier_all();

  const auto expect_held = [&](const std::function<void()>& wait, const std::function<void()>& release) {
    words.fill({});
    wait();
    // A wait that did not wait would be over after this.
    farheap::testing::let_time_pass(std::chrono::microseconds(200));
    EXPECT_EQ(cudaStreamQuery(stream()), cudaErrorNotReady);
    release();
    check_cuda(cudaStreamSynchronize(stream()));
  };
  WATCHED_TYPES(STREAM_WAITS, )
  expect_held([&] { nvshmemx_signal_wait_until_on_stream(words, NVSHMEM_CMP_EQ, 6, stream()); },
              [&] { nvshmem_uint64_p(words, 6, me()); });
  nvshmem_barrier_all();
  nvshmemx_signal_op_on_stream(words, 2, NVSHMEM_SIGNAL_ADD, next(), stream());
  EXPECT_EQ(nvshmem_signal_wait_until(words, NVSHMEM_CMP_NE, 6), 8);
}

// clang-format off
#define BARRIERS(X) X(, , barrier, a) X(, , team_sync, a) X(, , sync, a)
IN_EVERY_FORM(BARRIERS, nvshmem_team_t)
// clang-format on

__global__ void synchronise_all(Form form, bool quiets) {
  if (form == Form::thread) quiets ? nvshmem_barrier_all() : nvshmem_sync_all();
  if (form == Form::warp) quiets ? nvshmemx_barrier_all_warp() : nvshmemx_sync_all_warp();
  if (form == Form::block) quiets ? nvshmemx_barrier_all_block() : nvshmemx_sync_all_block();
}

void synchronise(Form form, int which) {
  const bool quiets = which == 3;
  if (which < 3) return make_call(form, which, NVSHMEM_TEAM_WORLD);
  if (form == Form::host) quiets ? nvshmem_barrier_all() : nvshmem_sync_all();
  if (form == Form::stream)
    quiets ? nvshmemx_barrier_all_on_stream(stream()) : nvshmemx_sync_all_on_stream(stream());
  synchronise_all<<<1, form == Form::thread ? 1 : 32, 0, stream()>>>(form, quiets);
  finish_kernels();
}

class Barriers : public ::testing::TestWithParam<Form> {};

TEST_P(Barriers, WaitForALatePe) {
  const Shared<int> round(1);
  for (int which = 0; which < 5; ++which) {
    if (me() == 0) farheap::testing::let_time_pass(std::chrono::milliseconds(20));
    for (int pe = 0; pe < pes() && me() == 0; ++pe) nvshmem_int_p(round, which + 1, pe);
    nvshmem_quiet();
    synchronise(GetParam(), which);
    EXPECT_GE(round.values()[0], which + 1);
  }
}

INSTANTIATE_TEST_SUITE_P(By, Barriers, kEveryForm, ::testing::PrintToStringParamName());

TEST(Streams, AHostsBarrierFollowsThoseThatItHasQueued) {
  std::atomic<int> rounds_on_stream = 0;
  const auto count_slowly = [](void* rounds) {
    farheap::testing::let_time_pass(std::chrono::milliseconds(5));
    ++*static_cast<std::atomic<int>*>(rounds);
  };
  for (int round = 1; round <= 10; ++round) {
    ASSERT_EQ(cudaLaunchHostFunc(stream(), count_slowly, &rounds_on_stream), cudaSuccess);
    nvshmemx_sync_all_on_stream(stream());
    nvshmem_barrier_all();
    EXPECT_EQ(rounds_on_stream, round);
  }
}

}  // namespace
}  // namespace farheap::testing
