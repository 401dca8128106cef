// Splits, translation, and what each team has to itself.
#include <thread>

#include "tests/harness/cluster.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

std::vector<int> members(const Team& team) {
  std::vector<int> ranks(team ? team.size() : 0);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) ranks[rank] = team.job_rank(static_cast<int>(rank));
  return ranks;
}

TEST(Teams, ListedRanksFormATeamWithoutTheOthers) {
  Cluster(2).run(4, [](Job& job) {
    for (const std::vector<int>& bad : {std::vector{3, 2, 1, 0}, {0, 0, 1, 2, 3}, {(job.rank() + 1) % 4}})
      expect_error(FARHEAP_INVALID_ARGUMENT, {"rising order"}, [&] { job.form_team(bad); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"no rank 4"}, [&] { job.form_team({job.rank(), 4}); });
    if (job.rank() == 2) return;
    const Team team = job.form_team({0, 1, 3});
    const auto value = team.allocate<int>(1, Memory::host);
    value[0] = 1 << job.rank();
    team.run(all_reduce(value.data(), value.data(), 1, Reduce::sum));
    EXPECT_EQ(value[0], 0b1011);
  });
}

TEST(Teams, SplitsNestAndTranslate) {
  Cluster(3).run(6, [](Job& job) {
    using Ranks = std::vector<int>;
    const Team world = job.world();
    const int rank = job.rank();
    const Team odd = world.split(5, -2, 3);
    EXPECT_EQ(members(odd), (rank % 2 == 1 ? Ranks{5, 3, 1} : Ranks{}));
    const auto [row, column] = world.split_2d(4);
    EXPECT_EQ(members(row), (rank < 4 ? Ranks{0, 1, 2, 3} : Ranks{4, 5}));
    EXPECT_EQ(members(column), (rank % 4 < 2 ? Ranks{rank % 4, rank % 4 + 4} : Ranks{rank}));
    EXPECT_EQ(members(world.split_by_node()), (Ranks{rank / 2 * 2, rank / 2 * 2 + 1}));
    if (odd) {
      EXPECT_EQ(members(odd.split(0, 2, 2)), (rank == 3 ? Ranks{} : Ranks{5, 1}));
      EXPECT_EQ(odd.rank(), (5 - rank) / 2);
      EXPECT_EQ(world.translate(3, odd), 1);
      EXPECT_EQ(world.translate(2, odd), -1);
      EXPECT_EQ(odd.translate(3, world), -1);
    }
    expect_error(FARHEAP_INVALID_ARGUMENT, {"start 2, stride 2 and size 3", "team of 6"},
                 [&] { world.split(2, 2, 3); });
    expect_error(FARHEAP_DISAGREEMENT,
                 {"rank 0 called split_2d with width 3", "ranks 1-5 called split_2d with width 2"},
                 [&] { world.split_2d(rank == 0 ? 3 : 2); });
  });
}

TEST(Teams, EachAllocatesByItselfAndRunsOnItsOwnThread) {
  Cluster(2).run(4, [](Job& job) {
    const auto [row, column] = job.world().split_2d(2);
    const auto in_row = row.allocate<int>(job.rank() < 2 ? 10 : 5'000'000, Memory::host);
    const auto in_column = column.allocate<int>(1, Memory::host);
    const auto count_up = [&](const Team& team, int* word) {
      for (int round = 0; round < 100; ++round) {
        *word = round * job.rank();
        team.run(all_reduce(word, word, 1, Reduce::sum));
        ASSERT_EQ(*word, round * (team.job_rank(0) + team.job_rank(1)));
      }
    };
    {
      const std::array threads{std::jthread(count_up, row, in_row.data()),
                               std::jthread(count_up, column, in_column.data())};
    }
    expect_error(FARHEAP_INVALID_ARGUMENT, {"not in the team"},
                 [&] { job.put(in_column.data(), in_row.data(), 1, job.rank() ^ 1); });
    EXPECT_EQ(job.peer_pointer(in_column.data(), job.rank() ^ 1), nullptr);
  });
}

TEST(Teams, SplittingAgainAndAgainTakesNoMoreMemory) {
  const Cluster cluster(1);
  cluster.run(2, [&](Job& job) {
    for (int round = 0; round < 40; ++round) job.world().split(1, -1, 2).run(sync());
    EXPECT_LE(cli::fetch_status(cluster.socket(0)).jobs.at(0).host_bytes(), 32 * kMiB);
    job.barrier();
  });
}

TEST(Teams, ARankThatReleasesItsTeamFailsThoseWhoWaitInIt) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    Team team = job.world().split(0, 1, 2);
    expect_error(FARHEAP_JOB_FAILED, {"rank 1 left the job or the team", "of a split team"}, [&] {
      if (job.rank() == 0) team.run(sync());
      team = {};
      job.counter(Memory::host);
    });
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
