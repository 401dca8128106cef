// Every collective on teams of many shapes, against a model. Each rank picks for itself where its buffers
// are, and whether its host, a stream or a kernel makes a call. All must get the model's bits.
#include <algorithm>
#include <numeric>

#include "tests/harness/fabric.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/system/collective_model.hpp"

namespace farheap::testing {
namespace {

constexpr std::array kPatterns{
    FARHEAP_BROADCAST,      FARHEAP_ALL_GATHER,       FARHEAP_ALL_TO_ALL, FARHEAP_ALL_TO_ALL_UNEVEN,
    FARHEAP_REDUCE_SCATTER, FARHEAP_ALL_REDUCE,       FARHEAP_REDUCE,     FARHEAP_GATHER,
    FARHEAP_SCATTER,        FARHEAP_ALL_GATHER_UNEVEN};

/// Checks every pattern at each size. The turns alternate between symmetric and mixed buffers, and between
/// like and mixed callers.
void check_every_pattern(CollectiveModel& model, const Team& team, std::initializer_list<std::size_t> sizes,
                         std::uint64_t seed) {
  for (const std::size_t bytes : sizes) {
    for (const farheap_pattern pattern : kPatterns) {
      ++seed;
      const std::uint64_t turn = seed + seed / kPatterns.size();
      if (!::testing::Test::HasFailure())
        model.check(team, {pattern, bytes, seed, turn % 2 == 0, turn / 2 % 2 == 0});
    }
  }
}

/// Returns a team whose first node has all the job's ranks there, and whose other nodes have fewer.
Team uneven_team(Job& job, int ranks_of_node) {
  std::vector<int> ranks;
  for (int rank = 0; rank < job.size(); ++rank) {
    if (rank < ranks_of_node || rank % ranks_of_node < (ranks_of_node + 1) / 3 + rank / ranks_of_node % 2)
      ranks.push_back(rank);
  }
  return std::ranges::count(ranks, job.rank()) > 0 ? job.form_team(ranks) : Team();
}

class Collectives : public FabricTest {};

TEST_P(Collectives, EveryPatternOnSmallTeamsMatchesTheModel) {
  for (const auto& [ranks, nodes] : {std::pair(1, 1), std::pair(2, 2), std::pair(5, 3)}) {
    run({ranks, nodes}, [](Job& job) {
      constexpr std::size_t kLongest = 700'000;
      CollectiveModel model(job, memory(), kLongest);
      const Team reversed = job.world().split(job.size() - 1, -1, job.size());
      const Team row = job.world().split_2d(3).first;
      for (const Team& team : {job.world(), reversed, row}) team.reserve_scratch(memory());
      for (std::uint64_t seed = 0; seed < seed_count(1); ++seed) {
        check_every_pattern(model, job.world(), {40, kLongest}, 100 * seed + job.size());
        check_every_pattern(model, seed % 2 == 0 ? reversed : row, {20'000}, 100 * seed + 50);
      }
    });
  }
}

// Each slot of each FIFO is used several times.
TEST_P(Collectives, CallsThatAreLongerThanTheScratchMatchTheModel) {
  run(3, [](Job& job) {
    constexpr std::size_t kLongest = 12 * kMiB;
    CollectiveModel model(job, memory(), kLongest);
    job.world().reserve_scratch(Memory::host);
    std::uint64_t seed = static_cast<std::uint64_t>(link());
    for (const farheap_pattern pattern :
         {FARHEAP_ALL_REDUCE, FARHEAP_REDUCE, FARHEAP_ALL_TO_ALL, FARHEAP_BROADCAST})
      model.check(job.world(), {pattern, kLongest, ++seed, false, true});
  });
}

void check_large_teams(Job& job, Memory memory, int nodes, std::size_t longest) {
  CollectiveModel model(job, memory, longest);
  job.world().reserve_scratch(memory);
  check_every_pattern(model, job.world(), {600, longest}, job.size());
  if (const Team team = uneven_team(job, job.size() / nodes)) {
    team.reserve_scratch(memory);
    check_every_pattern(model, team, {5000, longest}, 1000);
  }
}

TEST(LargeCollectives, SixtyFourRanksMatchTheModel) {
  Cluster(3).run(64, [](Job& job) { check_large_teams(job, Memory::host, 3, 60'000); });
}

TEST(LargeCollectives, EighteenNodesMatchTheModel) {
  Cluster(18).run(36, [](Job& job) { check_large_teams(job, Memory::host, 18, 60'000); });
}

KERNEL_TEST(LargeCollectives, SixteenRanksOnAGpuMatchTheModel) {
  Cluster(2).run(16, [](Job& job) { check_large_teams(job, Memory::gpu, 2, 1'500'000); });
}

// If the last rank calls in another way, the blocks of the others may have to take back what they have sent.
KERNEL_TEST(LargeCollectives, SeveralBlocksShareACallOnOneNode) {
  Cluster(1).run(3, [](Job& job) {
    CollectiveModel model(job, Memory::gpu, 3 * kMiB);
    job.world().reserve_scratch(Memory::gpu);
    std::uint64_t seed = 0;
    for (const std::size_t bytes : {60 * kKiB, 300 * kKiB, 3 * kMiB}) {
      for (const farheap_pattern pattern : kPatterns) {
        for (const int ranks_on_streams : {3, 2}) {
          ++seed;
          if (!HasFailure())
            model.check(job.world(), {pattern, bytes, seed, seed % 3 == 0, true, ranks_on_streams});
        }
      }
    }
  });
}

KERNEL_TEST(LargeCollectives, KernelsTakePartInATree) {
  Cluster(2).run(17, [](Job& job) {
    CollectiveModel model(job, Memory::gpu, 100'000);
    job.world().reserve_scratch(Memory::gpu);
    check_every_pattern(model, job.world(), {3000, 100'000}, 7);
  });
}

// The quota leaves room for the model's buffers, and none for scratch.
TEST(CollectivesWithoutScratch, StillMatchTheModel) {
  for (const auto& [ranks, nodes] : {std::pair(4, 2), std::pair(18, 1)}) {
    Cluster(nodes, {cat("--user-pinned-memory=", ranks / nodes * 11, "MiB")}).run(ranks, [](Job& job) {
      CollectiveModel model(job, Memory::host, 40'000);
      expect_error(FARHEAP_EXHAUSTED, {"user_pinned_memory"},
                   [&] { job.world().reserve_scratch(Memory::host); });
      check_every_pattern(model, job.world(), {2000, 40'000}, 3);
    });
  }
}

TEST_P(Collectives, AShortAllReduceWaitsForContributionsThatItsBarrierHasPassed) {
  run(4, [](Job& job) {
    const auto data = job.allocate<std::uint64_t>(1000, memory());
    for (std::uint64_t round = 1; round <= (memory() == Memory::gpu ? 10 : 200) && !HasFailure(); ++round) {
      std::vector<std::uint64_t> words(round % 2 == 0 ? data.size() : 1, round << job.rank());
      job.put(data.data(), words.data(), words.size(), job.rank());
      job.world().run(all_reduce(data.data(), data.data(), words.size(), Reduce::sum));
      job.get(words.data(), data.data(), words.size(), job.rank());
      EXPECT_EQ(std::ranges::count(words, 15 * round), std::ssize(words)) << "round " << round;
    }
  });
}

TEST_P(Collectives, AnAllGatherWorksInPlace) {
  run(3, [](Job& job) {
    constexpr std::size_t kEach = 5001;
    const Bytes whole = noise(3 * kEach, 7);
    const auto data = job.allocate<Byte>(whole.size(), memory());
    const std::size_t start = job.rank() * kEach;
    write_plainly(&data[start], Bytes(&whole[start], &whole[start] + kEach));
    job.world().run(all_gather(data.data(), &data[start], kEach));
    expect_bytes(data.data(), whole, "the gathered blocks");
  });
}

TEST_P(Collectives, RanksThatDisagreeAllLearnEveryCallAndCanGoOn) {
  run(3, [](Job& job) {
    const Team world = job.world();
    const auto data = job.allocate<float>(100000, memory());
    const bool is_odd_one = job.rank() == 1;
    expect_error(
        FARHEAP_DISAGREEMENT,
        {"ranks 0, 2 called all-reduce of 40 bytes (sum of float)",
         "rank 1 called all-reduce of 400000 bytes"},
        [&] { world.run(all_reduce(data.data(), data.data(), is_odd_one ? 100000 : 10, Reduce::sum)); });
    expect_error(FARHEAP_DISAGREEMENT,
                 {"rank 1 called barrier", "ranks 0, 2 called broadcast of 4 bytes with root 2"},
                 [&] { is_odd_one ? job.barrier() : world.run(broadcast(data.data(), data.data(), 1, 2)); });
    expect_error(
        is_odd_one ? FARHEAP_INVALID_ARGUMENT : FARHEAP_DISAGREEMENT,
        {is_odd_one ? "no such reduction" : "rank 1 called all-reduce with a bad argument"}, [&] {
          world.run(all_reduce(data.data(), data.data(), 1, is_odd_one ? Reduce::bit_or : Reduce::sum));
        });
    const std::array<std::size_t, 3> sent{1, 5, 1};
    std::array<std::size_t, 3> received{};
    expect_error(FARHEAP_DISAGREEMENT, {"rank 1 would get 60 bytes with room for 40"},
                 [&] { world.run(all_to_all(&data[50], 10, received.data(), data.data(), sent.data())); });

    float value = 1.5;
    job.put(data.data(), &value, 1, job.rank());
    world.run(all_reduce(data.data(), data.data(), 1, Reduce::sum));
    job.get(&value, data.data(), 1, job.rank());
    EXPECT_EQ(value, 4.5);
  });
}

ON_FABRICS(Collectives, Label::kernels, every_fabric_and_mix());

}  // namespace
}  // namespace farheap::testing
