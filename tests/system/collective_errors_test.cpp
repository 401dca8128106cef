// What ranks are told when a collective call or a wait cannot succeed: the program's own call, the cause, the
// values and the rank at fault.
#include <atomic>
#include <thread>

#include "tests/harness/cluster.hpp"
#include "tests/harness/delay.hpp"

namespace farheap::testing {
namespace {

TEST(CollectiveErrors, EveryCollectiveComparesElementTypes) {
  Cluster(2).run(2, [](Job& job) {
    const auto data = job.allocate<std::uint64_t>(16, Memory::host);
    const std::array<std::size_t, 2> sent{1, 1};
    std::array<std::size_t, 2> received{};
    const auto calls_on = [&]<class T>(T /*any*/, std::size_t count) {
      T* from = reinterpret_cast<T*>(data.data());
      T* to = reinterpret_cast<T*>(&data[8]);
      return std::array{broadcast(to, from, count, 0), all_gather(to, from, count),
                        all_to_all(to, from, count), all_to_all(to, 2, received.data(), from, sent.data())};
    };
    for (const farheap_collective& call : job.rank() == 0 ? calls_on(Half(), 1) : calls_on(BFloat16(), 1))
      expect_error(FARHEAP_DISAGREEMENT, {"half", "bfloat16"}, [&] { job.world().run(call); });
    using Three = std::array<char, 3>;
    using Six = std::array<char, 6>;
    for (const farheap_collective& call : job.rank() == 0 ? calls_on(Three(), 2) : calls_on(Six(), 1))
      expect_error(FARHEAP_DISAGREEMENT, {"3-byte elements", "6-byte elements"},
                   [&] { job.world().run(call); });
  });
}

TEST(CollectiveErrors, TheCauseIsNotBlamedOnDifferentCalls) {
  Cluster(1).run(2, [](Job& job) {
    const auto data = job.allocate<float>(100, Memory::host);
    const auto expect_cause = [&](const farheap_collective& call, const std::vector<std::string>& words) {
      EXPECT_EQ(farheap_run(job.world().handle(), &call), FARHEAP_DISAGREEMENT);
      expect_words(farheap_last_error(), words);
      EXPECT_EQ(std::string(farheap_last_error()).find("same call"), std::string::npos);
    };
    const std::array<std::size_t, 2> sent{4, 0};
    std::array<std::size_t, 2> received{};
    expect_cause(all_to_all(&data[50], 3, received.data(), data.data(), sent.data()),
                 {"too short", "rank 0 would get 32 bytes with room for 12"});
    expect_cause(all_gather(&data[50], job.rank() == 0 ? 8 : 7, received.data(), data.data(), sent.data()),
                 {"uneven all-gather is too short", "rank 1 would get 32 bytes with room for 28"});
  });
}

TEST(CollectiveErrors, ARankWhoseArgumentIsRefusedTellsTheOthers) {
  Cluster(2).run(2, [](Job& job) {
    farheap_team* world = farheap_world(job.handle());
    const bool is_bad = job.rank() == 1;
    const auto unless_bad = [&](auto* pointer) { return is_bad ? nullptr : pointer; };
    const auto expect_told = [&](farheap_status status) {
      EXPECT_EQ(status, is_bad ? FARHEAP_INVALID_ARGUMENT : FARHEAP_DISAGREEMENT);
      if (!is_bad) expect_words(farheap_last_error(), {"rank 1", "bad argument"});
    };
    farheap_team* row = nullptr;
    farheap_team* column = nullptr;
    void* pointer = nullptr;
    const farheap_collective call = sync();
    expect_told(farheap_run(world, unless_bad(&call)));
    expect_told(farheap_split_strided(world, 0, 1, 2, unless_bad(&row)));
    expect_told(farheap_split_2d(world, 1, &row, unless_bad(&column)));
    expect_told(farheap_split_by_node(world, unless_bad(&row)));
    expect_told(farheap_allocate(job.handle(), FARHEAP_HOST, 8, 0, unless_bad(&pointer)));
    expect_told(farheap_team_allocate(world, FARHEAP_HOST, 8, 0, unless_bad(&pointer)));
    const std::array members{job.rank(), 1 - job.rank()};
    expect_told(farheap_form_team(job.handle(), members.data(), 2, &row));
    job.barrier();
  });
}

TEST(CollectiveErrors, BuffersThatOverlapAreRefusedUnlessTheCallIsInPlace) {
  Cluster(1).run(2, [](Job& job) {
    std::array<int, 8> data{};
    for (const farheap_collective& call :
         {all_to_all(data.data(), data.data(), 2), broadcast(&data[1], data.data(), 2, job.rank()),
          all_gather(data.data(), &data[1], 2)})
      expect_error(FARHEAP_INVALID_ARGUMENT, {"overlap"}, [&] { job.world().run(call); });
    job.barrier();
  });
}

TEST(CollectiveErrors, RanksOfATreeAllLearnWhoDisagreesAndWhoHasLeft) {
  const Cluster cluster(2);
  auto ranks = cluster.start(20, [](const Options& options) {
    Job job = join(options);
    std::vector<float> data(1000);
    expect_error(
        FARHEAP_DISAGREEMENT, {"rank 13 called all-reduce of 4000 bytes", "called all-reduce of 8 bytes"},
        [&] {
          job.world().run(all_reduce(data.data(), data.data(), job.rank() == 13 ? 1000 : 2, Reduce::sum));
        });
    const Counter ready = job.counter(Memory::host);
    job.signal(ready, 17);
    if (job.rank() == 17) return job.wait(ready, 20);  // and leaves
    expect_error(FARHEAP_JOB_FAILED, {"rank 17 left"}, [&] { job.barrier(); });
  });
  expect_success(ranks);
}

TEST(CollectiveErrors, ARankWithNoGpuForItsStreamTellsTheOthers) {
  Cluster(1).run(2, [](Job& job) {
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    if (job.rank() == 0) expect_error(FARHEAP_DISAGREEMENT, {"rank 1"}, [&] { job.world().run(sync()); });
    if (job.rank() == 1) expect_error(FARHEAP_UNAVAILABLE, {}, [&] { job.world().run(sync(), nullptr); });
  });
}

TEST(CollectiveErrors, AFailureNamesTheProgramsOwnCallAndTheRankAtFault) {
  const Cluster cluster(2);
  for (const bool dies : {true, false}) {
    auto ranks = cluster.start(3, [&](const Options& options) {
      Job job = join(options);
      const auto data = job.allocate<int>(1, Memory::host);
      const Counter ready = job.counter(Memory::host);
      if (job.rank() != 2) job.signal(ready, 2);
      if (job.rank() == 2) job.wait(ready, 2);
      if (job.rank() == 2 && dies) _exit(0);
      if (job.rank() == 2) return;  // which leaves
      expect_error(FARHEAP_JOB_FAILED, {"rank 2", "in the all-reduce of team world"},
                   [&] { job.world().run(all_reduce(data.data(), data.data(), 1, Reduce::sum)); });
      EXPECT_EQ(job.failed_rank(), 2);
    });
    expect_success(ranks);
  }
}

TEST(CollectiveErrors, ATimeoutNamesTheRankThatDidNotComeAndNotOneThatWaited) {
  const Cluster cluster(2);
  auto ranks = cluster.start(4, [](Options options) {
    if (options.rank == 0) options.timeout = 2s;
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    expect_error(FARHEAP_JOB_FAILED, {"timeout of 2 s", "for rank 1 in the sync of team world"},
                 [&] { job.rank() == 1 ? job.wait(never, 1) : job.world().run(sync()); });
    EXPECT_EQ(job.failed_rank(), 1);
  });
  expect_success(ranks);
}

TEST(CollectiveErrors, ATimeoutInAnAllocationNamesTheRankThatDidNotCome) {
  const Cluster cluster(1, {"--heartbeat-limit=1s"});
  auto ranks = cluster.start(2, [](Options options) {
    if (options.rank == 0) options.timeout = 2s;
    Job job = join(options);
    const Counter never = job.counter(Memory::host);
    expect_error(FARHEAP_JOB_FAILED, {"timeout of 2 s", "for rank 1"}, [&] {
      if (job.rank() == 1) job.wait(never, 1);
      job.counter(Memory::host);
    });
    EXPECT_EQ(job.failed_rank(), 1);
  });
  expect_success(ranks);
}

TEST(CollectiveErrors, ARankThatWaitsLogsWhomItWaitsForAgainAndAgain) {
  const Cluster cluster(2);
  auto ranks = cluster.start(4, [](const Options& place) {
    static std::atomic<int> reports = 0;
    const auto count_report = [](farheap_log_level level, const char* line, void* /*context*/) {
      const std::string_view text = line;
      if (level == FARHEAP_LOG_WARNING && text.starts_with("rank 0 has waited") &&
          text.ends_with("for rank 1 in the broadcast of team world"))
        ++reports;
    };
    setenv("FARHEAP_WAIT_REPORT", "20ms", 1);
    const farheap_options options{.struct_size = sizeof options,
                                  .socket = place.socket.c_str(),
                                  .name = place.name.c_str(),
                                  .rank = place.rank,
                                  .size = place.size,
                                  .hooks = {.log = count_report}};
    farheap_job* handle = nullptr;
    impl::check(farheap_join(&options, &handle));
    const Job job(handle);
    const auto data = job.allocate<int>(1, Memory::host);
    const Counter go = job.counter(Memory::host);
    std::jthread releaser;
    if (job.rank() == 0) {
      releaser = std::jthread([&] {
        EXPECT_TRUE(eventually([] { return reports >= 2; }));
        job.signal(go, 1);
      });
    }
    if (job.rank() == 1) job.wait(go, 1);
    data[0] = job.rank();
    job.world().run(broadcast(data.data(), data.data(), 1, 1));
    EXPECT_EQ(data[0], 1);
  });
  expect_success(ranks);
}

TEST(CollectiveErrors, AWaitOnWordsGivesTheValueSeenAndTheValueWanted) {
  Cluster(1).run(1, [](Job& job) {
    const auto words = job.allocate<std::int16_t>(2, Memory::host);
    words[0] = 77;
    words[1] = -41;
    const auto expect_expiry = [&](const Watch& watch, const std::string& goal) {
      EXPECT_EQ(farheap_wait_words(job.handle(), &watch, 1'000'000, nullptr), FARHEAP_TIMED_OUT);
      expect_words(farheap_last_error(), {"waited 1 ms", goal});
    };
    expect_expiry(until(&words[1], Compare::equal, 77), "for a word at -41 to be == 77");
    expect_expiry(all_of(words.data(), 2, Compare::greater, 5),
                  "all of 2 words, such as word 1 at -41 to be > 5");
  });
}

TEST(CollectiveErrors, AWaitEndsOnceNoRankOrThreadIsLeftToSignal) {
  const Cluster cluster(2, {"--heartbeat-limit=1s"});
  auto ranks = cluster.start(3, [](const Options& options) {
    Job job = join(options);
    const Counter counter = job.counter(Memory::host);
    if (job.rank() != 0) return job.signal(counter, 0);
    std::jthread late([&] {
      let_time_pass(1s);
      job.signal(counter, 0);
    });
    job.wait(counter, 3);
    late.join();
    expect_error(FARHEAP_JOB_FAILED, {"every other rank has left", "for a counter at 3 to reach 4"},
                 [&] { job.wait(counter, 4); });
    EXPECT_EQ(job.failed_rank(), std::nullopt);
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
