// Queries, memory, global variables, teams and contexts.
#include <pshmem.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "tests/client/compat/shmem/world.hpp"
#include "tests/harness/delay.hpp"

namespace {
int profiled_level = 0;
}

/// A profiler takes the place of a routine, and calls the real one.
void shmem_pcontrol(int level, ...) {
  profiled_level = level;
  pshmem_pcontrol(level);
}

namespace farheap::testing {
namespace {

int initialised_variable = 41;
std::array<long, 1 << 20> zeroed_array;
const std::array<int, 16> kConstants{7, 8, 9, 10, 11, 12, 13, 14};
const struct {
  const int* pointer;  // which the loader fills in, and so puts it in another segment
  int value;
} kRelocated{&initialised_variable, 6};

TEST(SetUp, QueriesAnswer) {
  std::array<char, SHMEM_MAX_NAME_LEN> name{};
  std::array<int, 3> numbers{};
  shmem_info_get_name(name.data());
  shmem_info_get_version(&numbers[0], &numbers[1]);
  shmem_query_thread(&numbers[2]);
  EXPECT_STREQ(name.data(), SHMEM_VENDOR_STRING);
  EXPECT_EQ(numbers, (std::array{1, 5, SHMEM_THREAD_MULTIPLE}));
  EXPECT_EQ(std::to_string(_my_pe()), getenv("FARHEAP_RANK"));
  EXPECT_EQ(std::to_string(_num_pes()), getenv("FARHEAP_RANKS"));
  EXPECT_TRUE(shmem_pe_accessible(pes() - 1) && !shmem_pe_accessible(pes()) && !shmem_pe_accessible(-1));
  EXPECT_TRUE(shmem_addr_accessible(&initialised_variable, next()));
  EXPECT_FALSE(shmem_addr_accessible(numbers.data(), next()));
  shmem_pcontrol(2);
  EXPECT_EQ(profiled_level, 2);
}

TEST(SetUp, StartsNest) {
  shmem_init();
  start_pes(0);
  shmem_finalize();
  shmem_finalize();
  EXPECT_EQ(shmem_int_g(&initialised_variable, next()), 41);
}

TEST(Statics, AreSymmetricAndKeepTheirValues) {
  zeroed_array.back() = me() + 1;
  shmem_barrier_all();
  EXPECT_EQ(shmem_long_g(&zeroed_array.back(), next()), next() + 1);
  EXPECT_EQ(shmem_int_g(&kConstants[1], next()), 8);
  EXPECT_EQ(shmem_int_g(&kRelocated.value, next()), 6);
  EXPECT_TRUE(shmem_addr_accessible(&kRelocated, next()) && shmem_addr_accessible(&kConstants, next()));
  std::array<int, 2> ends{};
  shmem_int_iget(ends.data(), kConstants.data(), 1, 2, 2, next());
  EXPECT_EQ(ends, (std::array{7, 9}));

  EXPECT_EQ(shmem_ptr(&zeroed_array, me()), &zeroed_array);
  for (int pe = 0; pe < pes(); ++pe) {
    const int local_pe = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED);
    const auto* theirs = static_cast<long*>(shmem_ptr(&zeroed_array.back(), pe));
    EXPECT_EQ(theirs != nullptr ? *theirs : 0, local_pe >= 0 ? pe + 1 : 0);
    EXPECT_EQ(shmem_team_ptr(SHMEM_TEAM_SHARED, &zeroed_array.back(), local_pe), theirs);
  }
  shmem_barrier_all();
}

TEST(Statics, ConstantsAreSourcesOfCollectives) {
  static std::array<int, 8> to;
  shmem_int_broadcast(SHMEM_TEAM_WORLD, to.data(), kConstants.data(), 2, 1);
  EXPECT_EQ(to, (std::array<int, 8>{7, 8}));
  shmem_int_sum_reduce(SHMEM_TEAM_WORLD, to.data(), kConstants.data(), 2);
  EXPECT_EQ(to, (std::array<int, 8>{7 * pes(), 8 * pes()}));
  shmem_int_fcollect(SHMEM_TEAM_WORLD, to.data(), kConstants.data(), 2);
  EXPECT_EQ(std::count(to.begin(), to.end(), 8), pes());
  shmem_int_alltoall(SHMEM_TEAM_WORLD, to.data(), kConstants.data(), 2);
  EXPECT_EQ(std::count(to.begin(), to.end(), 8 + 2 * me()), pes());
}

TEST(Statics, AForkedChildHasItsOwnAsTheyWereAtTheFork) {
  static volatile int value = 0;
  value = 1;
  std::array<int, 2> go{};
  ASSERT_EQ(pipe(go.data()), 0);
  const pid_t child = fork();
  if (char byte = 0; child == 0) {
    const bool is_as_it_was = read(go[0], &byte, 1) == 1 && value == 1 && initialised_variable == 41;
    value = 3;
    _exit(is_as_it_was ? 0 : 1);
  }
  value = 2;
  EXPECT_EQ(write(go[1], "", 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  shmem_barrier_all();
  EXPECT_EQ(shmem_int_g(const_cast<int*>(&value), next()), 2) << "the parent's are still shared, and its own";
  for (const int end : go) close(end);

  struct sysinfo host {};
  unsigned char is_resident = 1;
  auto* middle = reinterpret_cast<char*>(&zeroed_array[zeroed_array.size() / 2]);
  mincore(middle - reinterpret_cast<std::uintptr_t>(middle) % getpagesize(), 1, &is_resident);
  EXPECT_TRUE(is_resident == 0 || (sysinfo(&host) == 0 && host.freeswap < host.totalswap))
      << "an untouched page";
}

TEST(Memory, IsAlignedAsAsked) {
  for (const std::size_t alignment : {8, 4096, 1 << 21, 1 << 23}) {
    for (const auto align : {shmem_align, shmemalign}) {
      void* pointer = align(alignment, 100);
      EXPECT_TRUE(pointer != nullptr && reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0)
          << alignment;
      shfree(pointer);
    }
  }
}

TEST(Memory, KeepsItsContentsWhenItIsResized) {
  auto* words = static_cast<int*>(shmem_malloc_with_hints(sizeof(int), SHMEM_MALLOC_ATOMICS_REMOTE));
  shmem_int_p(words, me() + 1, next());
  words = static_cast<int*>(shmem_realloc(words, 8 << 20));
  EXPECT_EQ(shmem_realloc(words, SIZE_MAX), nullptr);
  words = static_cast<int*>(shrealloc(words, 8));
  EXPECT_EQ(words[0], previous() + 1);
  EXPECT_EQ(shmem_realloc(words, 0), nullptr);
  void* fresh = shmem_realloc(nullptr, 1);
  EXPECT_NE(fresh, nullptr);
  shmem_free(fresh);
}

TEST(Memory, IsNullOnEveryPeIfItCannotBeHadOnAll) {
  EXPECT_EQ(shmalloc(0), nullptr);
  EXPECT_EQ(shmem_malloc(me() == 0 ? 0 : 8), nullptr);
  EXPECT_EQ(shmem_malloc(8 + me()), nullptr);
  EXPECT_EQ(shmem_calloc(SIZE_MAX / 2 + 2, 2), nullptr);
  EXPECT_EQ(shmem_align(24, 8), nullptr);
  if (me() == 0) shmem_free(nullptr);
  EXPECT_NE(Shared<int>(1).get(), nullptr);
}

TEST(Teams, SplitTranslateAndRememberTheirConfiguration) {
  const shmem_team_config_t three{3};
  shmem_team_t odd = SHMEM_TEAM_WORLD;
  EXPECT_EQ(
      shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 2, pes() / 2, &three, SHMEM_TEAM_NUM_CONTEXTS, &odd), 0);
  const bool is_odd = me() % 2 == 1;
  EXPECT_EQ(odd != SHMEM_TEAM_INVALID, is_odd);
  EXPECT_EQ(shmem_team_my_pe(odd), is_odd ? me() / 2 : -1);
  EXPECT_EQ(shmem_team_n_pes(odd), is_odd ? pes() / 2 : -1);
  EXPECT_EQ(shmem_team_translate_pe(odd, 0, SHMEM_TEAM_WORLD), is_odd ? 1 : -1);
  shmem_team_config_t config{};
  EXPECT_EQ(shmem_team_get_config(odd, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0, is_odd);
  EXPECT_EQ(config.num_contexts, is_odd ? 3 : 0);

  shmem_ctx_t context = SHMEM_CTX_DEFAULT;
  shmem_team_t owner = SHMEM_TEAM_WORLD;
  EXPECT_EQ(shmem_team_create_ctx(odd, 0, &context) == 0, is_odd);
  EXPECT_EQ(shmem_ctx_get_team(context, &owner) == 0, is_odd);
  EXPECT_EQ(owner, odd);
  shmem_ctx_destroy(context);
  shmem_team_destroy(odd);

  shmem_team_t row = SHMEM_TEAM_INVALID;
  shmem_team_t column = SHMEM_TEAM_INVALID;
  EXPECT_EQ(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, nullptr, 0, &row, nullptr, 0, &column), 0);
  EXPECT_EQ(shmem_team_my_pe(row) + 2 * shmem_team_my_pe(column), me());
  for (shmem_team_t team : {row, column}) shmem_team_destroy(team);

  EXPECT_NE(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes() + 1, nullptr, 0, &row), 0);
  EXPECT_NE(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, nullptr, 0, &column), 0);
  EXPECT_TRUE(row == SHMEM_TEAM_INVALID && column == SHMEM_TEAM_INVALID);
}

TEST(Teams, EachThreadUsesATeamAndAContextOfItsOwn) {
  static std::array<long, 3> tickets;
  static std::array<long, 3> totals;
  std::array<shmem_team_t, 3> teams{};
  for (shmem_team_t& team : teams) shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes(), nullptr, 0, &team);
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < teams.size(); ++i) {
    threads.emplace_back([&teams, i] {
      static std::array<std::array<int, 4>, 3> collected;
      farheap::testing::let_time_pass(std::chrono::milliseconds(10) *
                                      ((i + me()) % 3));  // PEs differ in their order
      shmem_int_collect(teams[i], collected[i].data(), &initialised_variable, 1);
      EXPECT_EQ(collected[i][pes() - 1], 41);
      shmem_ctx_t context = SHMEM_CTX_INVALID;
      EXPECT_EQ(shmem_ctx_create(SHMEM_CTX_PRIVATE, &context), 0);
      for (long round = 0; round < 10; ++round) {
        totals[i] = shmem_ctx_long_atomic_fetch_inc(context, &tickets[i], 0) - round * pes();
        shmem_long_sum_reduce(teams[i], &totals[i], &totals[i], 1);
        EXPECT_EQ(totals[i], pes() * (pes() - 1) / 2);
      }
      shmem_ctx_destroy(context);
      shmem_team_destroy(teams[i]);
    });
  }
}

extern "C" int count_wrong_generic_selections();

TEST(Generics, SelectTheRightRoutineInC11) { EXPECT_EQ(count_wrong_generic_selections(), 0); }

}  // namespace
}  // namespace farheap::testing
