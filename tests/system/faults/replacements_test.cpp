// A running job takes in replacements, also when processes die meanwhile.
#include <random>
#include <thread>

#include "tests/harness/cluster.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

/// The first `size` processes are the job's ranks, and the others are replacements.
Options options_for(Options options, int size) {
  options.is_replacement = options.rank >= size;
  options.rank %= size;
  options.size = size;
  return options;
}

int count_ranks(const Job& job) {
  int count = 1;
  job.world().run(all_reduce(&count, &count, 1, Reduce::sum));
  return count;
}

void admit_until(Job& job, int size) {
  const int rank = job.rank();
  ASSERT_TRUE(eventually([&] {
    if (std::optional<Job> larger = job.admit()) job = std::move(*larger);
    return job.size() == size;
  }));
  EXPECT_EQ(job.rank(), rank);
}

TEST(Replacements, GetTheLastRanksAndTheStepOfTheOthers) {
  const Cluster cluster(2);
  auto processes = cluster.start(4, [](const Options& options) {
    Job job = join(options_for(options, 2));
    EXPECT_EQ(job.is_replacement(), options.rank >= 2);
    EXPECT_EQ(job.rank() >= 2, options.rank >= 2);
    if (job.size() < 4) admit_until(job, 4);
    EXPECT_EQ(job.admit().has_value(), false);
    const std::uint64_t step = options.rank < 2 ? 28 - options.rank : FARHEAP_NO_STEP;
    EXPECT_EQ(job.world().agree_on_step(step), (std::pair<std::uint64_t, int>(27, 1)));
    job.leave();
  });
  expect_success(processes);
}

TEST(Replacements, NeedTheSecretAndAreForgottenOnceTheyHaveGivenUp) {
  const Cluster cluster(2);
  const SharedFlags shared;
  enum { kListening, kGaveUp };
  auto processes = cluster.start(4, [&](const Options& given) {
    Options options = options_for(given, 2);
    if (options.is_replacement) {
      shared.await(kListening, 2);
      options.secret = given.rank == 2 ? "wrong" : "";
      options.join_timeout = 100ms;
      expect_error(FARHEAP_TIMED_OUT, {"has not taken in this replacement", "`admit`"},
                   [&] { join(options); });
      ++shared[kGaveUp];
      return;
    }
    Job job = join(options);
    EXPECT_EQ(job.admit().has_value(), false);
    ++shared[kListening];
    shared.await(kGaveUp, 2);
    EXPECT_EQ(job.admit().has_value(), false);
    EXPECT_EQ(count_ranks(job), 2);
    job.leave();
  });
  expect_success(processes);
}

/// One of four processes dies around the time at which the fourth is taken in.
void expect_the_rest_in_one_job(const Cluster& cluster, std::uint64_t round, int victim, Duration delay) {
  const SharedFlags shared;
  constexpr int kStarted = 0;
  auto processes = cluster.start(4, [&](const Options& given) {
    Options options = options_for(given, 3);
    options.name = cat("round-", round);
    std::optional<Job> job;
    if (!options.is_replacement) job = join(options);
    ++shared[kStarted];
    shared.await(kStarted, 4);
    if (given.rank == victim) {
      std::thread([delay] {
        let_time_pass(delay);
        raise(SIGKILL);
      }).detach();
    }
    if (!job) job = join(options);
    // A bit for each process. Every process of a job makes the same calls, starting with the all-reduce.
    for (int turns_without_victim = 0;;) {
      try {
        const int own = 1 << given.rank;
        int members = 0;
        job->world().run(all_reduce(&members, &own, 1, Reduce::sum));
        turns_without_victim = members == 15 - (1 << victim) ? turns_without_victim + 1 : 0;
        if (turns_without_victim == 500) break;  // long enough for a late request to come
        if (std::optional<Job> larger = job->admit()) job = std::move(*larger);
      } catch (const Error& error) {
        ASSERT_EQ(error.status(), FARHEAP_JOB_FAILED) << error.what();
        turns_without_victim = 0;
        job = job->regroup().first;
      }
    }
    job->leave();
  });
  for (int rank = 0; rank < 4; ++rank) {
    if (rank != victim) expect_success(processes[rank]);
  }
}

TEST(Replacements, AndSurvivorsEndUpInOneJobWhoeverDiesDuringAnAdmission) {
  const Cluster cluster(2);
  for_each_seed(0, 4, [&](std::uint64_t seed) {
    const Duration delay = std::chrono::microseconds(std::mt19937_64(seed)() % 60'000);
    expect_the_rest_in_one_job(cluster, seed, static_cast<int>(seed % 4), delay);
  });
}

}  // namespace
}  // namespace farheap::testing
