// Every collective, on a team and on an active set. Both leave out PE 0 if there are more than two.
#include <cmath>
#include <cstring>
#include <functional>

#include "tests/client/compat/shmem/world.hpp"

namespace farheap::testing {
namespace {

using Bytes = std::vector<unsigned char>;
constexpr std::size_t kCollectiveRoom = 1024;

long work_array[SHMEM_SYNC_SIZE];

int first() { return pes() > 2 ? 1 : 0; }
int members() { return pes() - first(); }
int index() { return me() - first(); }
#define THE_SET first(), 0, members()

shmem_team_t team() {
  static shmem_team_t made = [] {
    shmem_team_t split = SHMEM_TEAM_INVALID;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, first(), 1, members(), nullptr, 0, &split);
    return split;
  }();
  return made;
}

/// Says which member's element belongs at a place of the destination, or returns false for none.
using Origin = std::function<bool(int place, int& member, int& element)>;

void check_move(const char* name, std::size_t width, const std::function<void(void*, const void*)>& call,
                const Origin& origin) {
  const auto byte_of = [](int member, std::size_t i) {
    return static_cast<unsigned char>(1 + 61 * member + i % 59);
  };
  const Shared<unsigned char> source(kCollectiveRoom);
  const Shared<unsigned char> dest(kCollectiveRoom);
  team();
  if (index() < 0) return;
  for (std::size_t i = 0; i < kCollectiveRoom; ++i) source[i] = byte_of(index(), i);
  call(dest, source);
  Bytes wanted(kCollectiveRoom);
  for (std::size_t i = 0; i < kCollectiveRoom; ++i) {
    int member = 0;
    int element = 0;
    if (origin(static_cast<int>(i / width), member, element))
      wanted[i] = byte_of(member, element * width + i % width);
  }
  EXPECT_EQ(dest.values(), wanted) << name << " of width " << width;
}

// Two elements each, but for `collect`, to which member `i` gives `i`.
bool broadcast(int place, int& member, int& element) { return member = 1, element = place, place < 2; }
bool broadcast_to_others(int place, int& member, int& element) {
  return broadcast(place, member, element) && index() != 1;
}
bool fcollect(int place, int& member, int& element) {
  return member = place / 2, element = place % 2, member < members();
}
bool alltoall(int place, int& member, int& element) {
  return member = place / 2, element = 2 * index() + place % 2, member < members();
}
bool alltoalls(int place, int& member, int& element) {
  const bool is_used = alltoall(place / 3, member, element) && place % 3 == 0;
  element *= 2;
  return is_used;
}
bool collect(int place, int& member, int& element) {
  for (member = 0, element = place; element >= member; ++member) element -= member;
  return member < members();
}

template <class T>
using Exchange = int (*)(shmem_team_t, T*, const T*, size_t);

template <class T>
void check_moves(const char* name, std::size_t width, int (*bcast)(shmem_team_t, T*, const T*, size_t, int),
                 int (*strided)(shmem_team_t, T*, const T*, ptrdiff_t, ptrdiff_t, size_t),
                 Exchange<T> to_each, Exchange<T> fixed, Exchange<T> varying) {
  SCOPED_TRACE(name);
  const auto with = [](auto routine, auto... rest) {
    return [=](void* dest, const void* source) {
      EXPECT_EQ(routine(team(), static_cast<T*>(dest), static_cast<const T*>(source), rest...), 0);
    };
  };
  check_move("broadcast", width, with(bcast, size_t{2}, 1), broadcast);
  check_move("alltoalls", width, with(strided, 3, 2, size_t{2}), alltoalls);
  check_move("alltoall", width, with(to_each, size_t{2}), alltoall);
  check_move("fcollect", width, with(fixed, size_t{2}), fcollect);
  check_move("collect", width, with(varying, static_cast<size_t>(index())), collect);
}

/// Member `i` gives `3 + i` and `5 - i`, in `kCount` elements by turns, which are more than there are
/// members.
template <class T>
void check_reduction(const char* name, Exchange<T> on_team,
                     void (*on_set)(T*, const T*, int, int, int, int, T*, long*), int (*combine)(int, int)) {
  constexpr int kCount = 7;
  const auto given = [](int member, int i) { return i % 2 == 0 ? 3 + member : 5 - member; };
  static T source[kCount + 1];
  static T dest[kCount + 1];
  static T work[kCount];
  team();
  if (index() < 0) return;
  for (int i = 0; i < kCount; ++i) source[i] = static_cast<T>(given(index(), i));
  bool is_right = on_team(team(), dest, source, kCount) == 0;
  on_set(source, source, kCount, THE_SET, work, work_array);
  for (int i = 0; i < kCount; ++i) {
    int wanted = given(0, i);
    for (int member = 1; member < members(); ++member) wanted = combine(wanted, given(member, i));
    is_right = is_right && dest[i] == static_cast<T>(wanted) && source[i] == dest[i];
  }
  EXPECT_TRUE(is_right && dest[kCount] == T{}) << name;
}

int fold_sum(int a, int b) { return a + b; }
int fold_prod(int a, int b) { return a * b; }
int fold_min(int a, int b) { return std::min(a, b); }
int fold_max(int a, int b) { return std::max(a, b); }
int fold_and(int a, int b) { return a & b; }
int fold_or(int a, int b) { return a | b; }
int fold_xor(int a, int b) { return a ^ b; }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MOVES(before, after, T, width)                                                                  \
  check_moves<T>(#before #T, width, shmem_##before##broadcast##after, shmem_##before##alltoalls##after, \
                 shmem_##before##alltoall##after, shmem_##before##fcollect##after,                      \
                 shmem_##before##collect##after);
#define CHECK_MOVES(N, T) MOVES(N##_, , T, sizeof(T))
#define MOVE_ON_SET(verb, W, origin, ...)                                \
  check_move(                                                            \
      #verb #W, W / 8,                                                   \
      [](void* dest, const void* source) {                               \
        shmem_##verb##W(dest, source, __VA_ARGS__, THE_SET, work_array); \
      },                                                                 \
      origin);
#define MOVES_ON_SET(W)                                 \
  MOVE_ON_SET(broadcast, W, broadcast_to_others, 2, 1); \
  MOVE_ON_SET(alltoalls, W, alltoalls, 3, 2, 2);        \
  MOVE_ON_SET(alltoall, W, alltoall, 2);                \
  MOVE_ON_SET(fcollect, W, fcollect, 2);                \
  MOVE_ON_SET(collect, W, collect, index())
#define REDUCTION(N, T, _how)                                                                   \
  check_reduction<T>(#N #_how, shmem_##N##_how##_reduce, shmem_##N##_how##_to_all, fold##_how); \
  check_reduction<T>(#T #_how, shmem##_how##_reduce, shmem_##N##_how##_to_all, fold##_how);
#define CHECK_TOTALS(N, T) REDUCTION(N, T, _sum) REDUCTION(N, T, _prod)
#define CHECK_EXTREMES(N, T) REDUCTION(N, T, _min) REDUCTION(N, T, _max)
#define CHECK_LOGIC(N, T) REDUCTION(N, T, _and) REDUCTION(N, T, _or) REDUCTION(N, T, _xor)
// NOLINTEND(bugprone-macro-parentheses)

TEST(Collectives, MoveEveryType) {
  REAL_TYPES(CHECK_MOVES) MOVES(, , short, sizeof(short)) MOVES(, mem, void, 1);
}

TEST(Collectives, MoveOnActiveSets) { MOVES_ON_SET(32) MOVES_ON_SET(64); }

TEST(Collectives, ReduceEveryType) {
  REAL_TYPES(CHECK_TOTALS) REAL_TYPES(CHECK_EXTREMES) INTEGER_TYPES(CHECK_LOGIC);
  CHECK_TOTALS(complexf, farheap_shmem_complexf) CHECK_TOTALS(complexd, farheap_shmem_complexd);
}

TEST(Collectives, MultiplyComplexNumbersAndKeepTheDigitsOfALongDouble) {
  static farheap_shmem_complexd turn;
  static long double fine;
  __imag__ turn = 1;
  fine = me() == 0 ? 1.0L : 0x1p-60L;
  shmem_complexd_prod_reduce(SHMEM_TEAM_WORLD, &turn, &turn, 1);
  shmem_longdouble_sum_reduce(SHMEM_TEAM_WORLD, &fine, &fine, 1);
  EXPECT_EQ(__real__ turn, pes() % 2 == 1 ? 0 : pes() % 4 == 0 ? 1 : -1);
  EXPECT_EQ(fine - 1, (pes() - 1) * 0x1p-60L);
}

TEST(Collectives, ANanOnAnyPeIsTheMinimumAndTheMaximum) {
  static float plain;
  static long double fine;
  for (int holder = 0; holder < pes(); ++holder) {
    fine = plain = me() == holder ? NAN : static_cast<float>(me());
    (holder % 2 == 0 ? shmem_float_max_reduce : shmem_float_min_reduce)(SHMEM_TEAM_WORLD, &plain, &plain, 1);
    (holder % 2 == 0 ? shmem_longdouble_max_reduce : shmem_longdouble_min_reduce)(SHMEM_TEAM_WORLD, &fine,
                                                                                  &fine, 1);
    EXPECT_TRUE(std::isnan(plain) && std::isnan(fine)) << "with the NaN on PE " << holder;
  }
}

TEST(Collectives, BarriersAndSyncsWaitForTheirMembers) {
  static int arrived = 0;
  team();
  const std::vector<void (*)()> barriers{
      [] { shmem_barrier(THE_SET, work_array); }, [] { shmem_quiet(), shmem_sync(THE_SET, work_array); },
      [] { shmem_quiet(), shmem_team_sync(team()); }, [] { shmem_quiet(), shmem_sync(team()); }};
  for (int round = 1; round <= 20 && index() >= 0; ++round) {
    for (int pe = first(); pe < pes(); ++pe) shmem_int_atomic_inc(&arrived, pe);
    barriers[round % barriers.size()]();
    EXPECT_GE(shmem_int_atomic_fetch(&arrived, me()), round * members());
  }
  EXPECT_NE(shmem_team_sync(SHMEM_TEAM_INVALID), 0);
  shmem_barrier_all();
}

TEST(Collectives, AnActiveSetCanHaveAStride) {
  static int total;
  static int work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
  total = 1 << me();
  shmem_int_sum_to_all(&total, &total, 1, me() % 2, 1, pes() / 2, work, work_array);
  EXPECT_EQ(total, (0x55555555 << me() % 2) & ((1 << pes()) - 1));
}

}  // namespace
}  // namespace farheap::testing
