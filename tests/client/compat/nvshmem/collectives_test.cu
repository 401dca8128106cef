// Every collective, of every type, in every form. The team counts the PEs backwards.
#include <cstring>

#include "tests/client/compat/nvshmem/world.cuh"

namespace farheap::testing {
namespace {

using Bytes = std::vector<unsigned char>;
constexpr int kCount = 3;
constexpr int kMostPes = 4;

enum Kind {
  broadcasting,
  collecting,
  exchanging,
  adding,
  multiplying,
  least,
  greatest,
  anding,
  oring,
  xoring
};

struct Arguments {
  nvshmem_team_t team;
  Pointer dest;
  Pointer source;
};

// clang-format off
#define MOVES_AS(X, T, N, mem) \
  X(broadcasting, T, N##broadcast##mem, a.team, a.dest, a.source, kCount, 1) \
  X(collecting, T, N##fcollect##mem, a.team, a.dest, a.source, kCount) \
  X(exchanging, T, N##alltoall##mem, a.team, a.dest, a.source, kCount)
#define REDUCTION(X, kind, T, name) \
  X(kind, T, name, a.team, a.dest, a.source, kCount) X(kind, T, name##scatter, a.team, a.dest, a.source, kCount)
#define ARITHMETIC(X, N, T) MOVES_AS(X, T, N##_, ) \
  REDUCTION(X, adding, T, N##_sum_reduce) REDUCTION(X, multiplying, T, N##_prod_reduce) \
  REDUCTION(X, least, T, N##_min_reduce) REDUCTION(X, greatest, T, N##_max_reduce)
#define LOGIC(X, N, T) \
  REDUCTION(X, anding, T, N##_and_reduce) REDUCTION(X, oring, T, N##_or_reduce) REDUCTION(X, xoring, T, N##_xor_reduce)
#define COLLECTIVES(X) ALL_TYPES(ARITHMETIC, X) INTEGER_TYPES(LOGIC, X) MOVES_AS(X, char, , mem)
#define DESCRIBE(kind, T, name, ...) {kind, encode<T>, #name},
// clang-format on

IN_EVERY_FORM(COLLECTIVES, Arguments)

template <class T>
Bytes encode(const std::vector<int>& values) {
  Bytes bytes(8 * kCount * kMostPes);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<T>(static_cast<float>(values[i]));
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return bytes;
}

struct Call {
  Kind kind;
  Bytes (*encode)(const std::vector<int>&);
  const char* name;
};

/// Small enough for any product to fit any type.
int given(int member, int i) { return 1 + (member * (i + 1) + i / kCount) % 3; }

int combine(Kind kind, int a, int b) {
  return std::vector{a + b, a * b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[kind - adding];
}

std::vector<int> result_of(const Call& call, int self) {
  const bool gathers = call.kind == collecting || call.kind == exchanging;
  const int start =
      call.kind == exchanging || std::strstr(call.name, "scatter") != nullptr ? self * kCount : 0;
  std::vector<int> values(gathers ? kCount * pes() : kCount);
  for (int i = 0; i < static_cast<int>(values.size()); ++i) {
    values[i] = given(call.kind == broadcasting ? 1 : i / kCount, start + i % kCount);
    for (int member = 1; member < pes() && call.kind >= adding; ++member)
      values[i] = combine(call.kind, values[i], given(member, start + i));
  }
  return values;
}

class Collectives : public ::testing::TestWithParam<Form> {};

TEST_P(Collectives, GiveEveryPeItsResult) {
  ASSERT_LE(pes(), kMostPes);
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  ASSERT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, pes() - 1, -1, pes(), nullptr, 0, &team), 0);
  const int self = nvshmem_team_my_pe(team);
  const Shared<unsigned char> source(8 * kCount * kMostPes);
  const Shared<unsigned char> dest(8 * kCount * kMostPes);
  std::vector<int> mine(kCount * pes());
  for (int i = 0; i < kCount * pes(); ++i) mine[i] = given(self, i);

  int which = 0;
  for (const Call& call : std::vector<Call>{COLLECTIVES(DESCRIBE)}) {
    source.fill(call.encode(mine));
    dest.fill({});
    // Only one PE is in a kernel at a time, so that PEs which share a GPU need not take turns.
    make_call(which % pes() == me() ? GetParam() : Form::host, which, {team, dest.any(), source.any()});
    ++which;
    EXPECT_EQ(dest.values(), call.encode(result_of(call, self))) << call.name;
  }
  nvshmem_team_destroy(team);
}

INSTANTIATE_TEST_SUITE_P(By, Collectives, kEveryForm, ::testing::PrintToStringParamName());

TEST(LongCollectives, AHostReducesOnTheGpuAndGathersInPlace) {
  constexpr int kLong = 1 << 20;
  const Shared<int> data(kLong * pes());
  data.fill(std::vector<int>(kLong * pes(), me() + 1));
  int* mine = data + me() * kLong;
  EXPECT_EQ(nvshmem_int_fcollect(NVSHMEM_TEAM_WORLD, data, mine, kLong), 0);
  EXPECT_EQ(nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, data, data, kLong * pes()), 0);
  const std::vector<int> found = data.values();
  for (int pe = 0; pe < pes(); ++pe)
    EXPECT_EQ(std::count(found.begin(), found.end(), (pe + 1) * pes()), kLong);
}

}  // namespace
}  // namespace farheap::testing
