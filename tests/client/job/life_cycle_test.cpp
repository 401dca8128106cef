// Joining, leaving, forking and the settings of a client.
#include "farheap/endpoint.h"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

void exchange(Job& job) {
  const Counter arrived = job.counter(Memory::host);
  job.signal(arrived, (job.rank() + 1) % job.size(), job.size());
  job.wait(arrived, 1);
  EXPECT_EQ(job.read(arrived), job.size());
}

TEST(LifeCycle, AProcessJoinsAgainWithAnotherSizeAndHoldsTwoJobsAtOnce) {
  const Cluster cluster(2);
  auto ranks = cluster.start(3, [](Options options) {
    for (int round = 0; round < 5; ++round) {
      Job job = join(options);
      exchange(job);
    }
    if (options.rank == 2) return;
    options.size = 2;
    Job one = join(options);
    Job other = join(options);
    exchange(one);
    one.leave();
    exchange(other);
  });
  expect_success(ranks);
}

TEST(LifeCycle, AnArrayOutlivesItsJob) {
  const Cluster cluster(1);
  auto ranks = cluster.start(1, [](const Options& options) {
    Array<int> array;
    {
      Job job = join(options);
      array = job.allocate<int>(10, Memory::host);
      array[9] = 7;
      job.leave();
      job.leave();
      expect_error(FARHEAP_INVALID_ARGUMENT, {"has left"}, [&] { job.barrier(); });
      expect_error(FARHEAP_INVALID_ARGUMENT, {"has left"}, [&] { job.counter(Memory::host); });
    }
    EXPECT_EQ(array[9], 7);
  });
  expect_success(ranks);
}

TEST(LifeCycle, AForkedChildSharesItsParentsHostArrays) {
  Cluster(1).run(1, [](Job& job) {
    const auto words = job.allocate<int>(2, Memory::host);
    words[0] = 7;
    cli::Process child([&] {
      words[1] = words[0] + 1;
      return 0;
    });
    expect_success(child);
    EXPECT_EQ(words[1], 8);
  });
}

TEST(LifeCycle, AForkedChildCanNeitherUseNorEndItsParentsJob) {
  const Cluster cluster(2);
  cluster.run(2, [&](Job& job) {
    Counter counter = job.counter(Memory::host);
    cli::Process child([&] {
      expect_error(FARHEAP_INVALID_ARGUMENT, {"forked child"}, [&] { job.signal(counter, 0); });
      expect_error(FARHEAP_INVALID_ARGUMENT, {"forked child"}, [&] { job.barrier(); });
      expect_error(FARHEAP_INVALID_ARGUMENT, {"forked child"}, [&] { job.leave(); });
      job.abandon("it is not the child's to give up");
      Job own = join({.socket = cluster.socket(0), .name = cat("child-", job.rank()), .size = 1});
      exchange(own);
      counter = {};
      const Job destroyed = std::move(job);
      return ::testing::Test::HasFailure() ? 1 : 0;
    });
    expect_success(child);
    exchange(job);
  });
}

TEST(Joining, RanksThatDisagreeOnTheSizeBothLearnIt) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](Options options) {
    options.size += options.rank;
    expect_error(FARHEAP_DISAGREEMENT, {"rank 0 (node node-0) says 2", "rank 1 (node node-1) says 3"},
                 [&] { join(options); });
  });
  expect_success(ranks);
}

TEST(Joining, ADuplicateRankIsRefusedAndAMissingOneIsNamed) {
  const Cluster cluster(2, {"--heartbeat-limit=1s"});
  std::deque<cli::Process> duplicates;
  for (int node = 0; node < 2; ++node) {
    duplicates.emplace_back([&] {
      try {
        join({.socket = cluster.socket(node), .rank = 1, .size = 4, .join_timeout = 2s});
      } catch (const Error& error) {
        const bool waited = error.status() == FARHEAP_TIMED_OUT;
        expect_words(error.what(), {waited ? "ranks 0, 2-3 of 4 did not join" : "has already joined"});
        return ::testing::Test::HasFailure() ? 0 : static_cast<int>(error.status());
      }
      return 0;
    });
  }
  int statuses = 0;
  for (cli::Process& duplicate : duplicates)
    statuses += duplicate.wait(kTestTimeout).value_or(cli::Exit{}).code;
  EXPECT_EQ(statuses, FARHEAP_TIMED_OUT + FARHEAP_INVALID_ARGUMENT);
}

TEST(Joining, RanksWithDifferentSecretsDoNotMeet) {
  const Cluster cluster(1, {"--heartbeat-limit=1s"});
  auto ranks = cluster.start(2, [](Options options) {
    options.secret = cat("secret-", options.rank);
    options.join_timeout = 500ms;
    expect_error(FARHEAP_TIMED_OUT, {cat("rank ", 1 - options.rank, " of 2 did not join"), "secret"},
                 [&] { join(options); });
  });
  expect_success(ranks);
}

TEST(Joining, APlaceInAJobIsNeverGuessed) {
  cli::Process process(checked([] {
    const auto expect_refusal = [](const char* rank, const char* size, const std::string& word) {
      setenv("FARHEAP_RANK", rank, 1);
      setenv("FARHEAP_RANKS", size, 1);
      expect_error(FARHEAP_INVALID_ARGUMENT, {word}, [] { join(); });
    };
    expect_refusal("", "", "FARHEAP_RANK is not set");
    expect_refusal("", "2", "FARHEAP_RANK is not set");
    expect_refusal("0", "", "FARHEAP_RANKS is not set");
    expect_refusal("2", "2", "FARHEAP_RANK: '2' is not a whole number from 0 to 1");
    expect_refusal("0", "two", "FARHEAP_RANKS: 'two'");
    expect_refusal("0", "99999999999999999999", "from 1 to 16384");
    expect_error(FARHEAP_INVALID_ARGUMENT, {"no rank 1 of 0"}, [] { join({.rank = 1}); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"limit is 255"},
                 [] { join({.name = std::string(256, 'x'), .size = 1}); });
    expect_error(FARHEAP_UNAVAILABLE, {"no daemon answers at '/nowhere'", "farheap run"},
                 [] { join({.socket = "/nowhere", .size = 1}); });
    setenv("FARHEAP_TIMEOUT", "5", 1);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"FARHEAP_TIMEOUT: '5' is not a duration"},
                 [] { join({.size = 1}); });
  }));
  expect_success(process);
}

TEST(CInterface, NullHandlesAndStructsOfOtherReleasesAreHandled) {
  EXPECT_EQ(farheap_barrier(nullptr), FARHEAP_INVALID_ARGUMENT);
  expect_words(farheap_last_error(), {"`job` is null"});
  EXPECT_EQ(farheap_rank(nullptr), -1);
  farheap_close(nullptr);

  struct {
    farheap_options known;
    std::uint64_t from_the_future;
  } options{};
  farheap_job* job = nullptr;
  EXPECT_EQ(farheap_join(&options.known, &job), FARHEAP_INVALID_ARGUMENT);
  options.known = {.struct_size = sizeof options, .socket = "/nowhere", .size = 1};
  EXPECT_EQ(farheap_join(&options.known, &job), FARHEAP_UNAVAILABLE);
  options.from_the_future = 1;
  EXPECT_EQ(farheap_join(&options.known, &job), FARHEAP_INCOMPATIBLE);

  options.known.struct_size = offsetof(farheap_options, unique_id);
  options.known.unique_id = "beyond the end";
  EXPECT_EQ(farheap_join(&options.known, &job), FARHEAP_UNAVAILABLE);
}

TEST(KernelLayout, AnyOtherThanTheLibrarysIsRefusedWithAdviceToRebuild) {
  farheap_device device{};
  farheap_device_team team{};
  farheap_device_region region{};
  for (const std::uint32_t layout : {FARHEAP_LAYOUT - 1, FARHEAP_LAYOUT + 1}) {
    const auto expect_advice = [&](farheap_status status) {
      EXPECT_EQ(status, FARHEAP_INCOMPATIBLE);
      expect_words(farheap_last_error(), {"compiled for layout " + std::to_string(layout),
                                          "has layout " + std::to_string(FARHEAP_LAYOUT), "rebuild"});
    };
    expect_advice(farheap_device_handle(nullptr, layout, &device));
    expect_advice(farheap_team_device_handle(nullptr, layout, &team));
    expect_advice(farheap_region_device(nullptr, layout, &region));
  }
  // The library's own layout passes that check, so these calls fail only because their handles are null.
  EXPECT_EQ(farheap_device_handle(nullptr, FARHEAP_LAYOUT, &device), FARHEAP_INVALID_ARGUMENT);
  EXPECT_EQ(farheap_team_device_handle(nullptr, FARHEAP_LAYOUT, &team), FARHEAP_INVALID_ARGUMENT);
  EXPECT_EQ(farheap_region_device(nullptr, FARHEAP_LAYOUT, &region), FARHEAP_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace farheap::testing
