// The checking mode: for host threads, and the logic that kernels share with them.
#include <atomic>
#include <thread>

#include "client/src/memory/live_allocations.hpp"
#include "proto/fault_text.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

void run_checking(int ranks, int nodes, const std::function<void(Job&)>& body) {
  const Cluster cluster(nodes);
  auto processes = cluster.start(ranks, [&](const Options& options) {
    setenv("FARHEAP_CHECK", "1", 1);
    Job job = join(options);
    body(job);
    job.barrier();
  });
  expect_success(processes);
}

void expect_refusal(const std::vector<std::string>& words, const std::function<void()>& call) {
  expect_error(FARHEAP_INVALID_ARGUMENT, words, call);
}

TEST(Checking, AHostCallOutsideALiveAllocationIsRefusedOnBothPaths) {
  run_checking(3, 2, [](Job& job) {
    const auto words = job.allocate<int>(10, Memory::host);
    Counter counter = job.counter(Memory::host);
    auto gone = job.allocate<int>(4, Memory::host);
    int* const stale = gone.data();
    const std::string end = hex(reinterpret_cast<std::uintptr_t>(words.data() + 9));
    std::array<int, 11> local{};
    gone = {};

    for (int rank = 0; rank < job.size(); ++rank) {
      expect_refusal({cat("the destination at rank ", rank, " (8 bytes at ", end,
                          ") runs 4 bytes past the end of the allocation of 40 bytes")},
                     [&] { job.put(words.data() + 9, local.data(), 2, rank); });
      expect_refusal({"the source", "starts 8 bytes after the end"},
                     [&] { job.get(local.data(), words.data() + 12, 1, rank); });
      expect_refusal({"is in no allocation"},
                     [&] { job.get(local.data(), words.data() + (1 << 28), 1, rank); });
      expect_refusal({"the word", "16 bytes", "has been released"},
                     [&] { job.fetch(atomic::add(stale + 3, 1), rank); });
      expect_refusal({"the local buffer", "has been released"},
                     [&] { job.put(words.data(), stale, 1, rank); });
      expect_refusal({"the counter", "has been released"}, [&] {
        impl::check(farheap_put_signal(job.handle(), nullptr, nullptr, 0,
                                       reinterpret_cast<farheap_counter*>(stale), 1, rank));
      });
      job.get(local.data(), words.data(), 10, rank);
      job.signal(counter, rank);
    }
    job.wait(counter, job.size());

    gone = job.allocate<int>(4, Memory::host);
    EXPECT_EQ(gone.data(), stale);
    job.fetch(atomic::add(stale + 3, 1), 0);
  });
}

TEST(Checking, ARankOutsideTheAllocationsTeamIsRefused) {
  run_checking(2, 2, [](Job& job) {
    const auto word = job.world().split_by_node().allocate<int>(1, Memory::host);
    job.fetch(atomic::add(word.data(), 1), job.rank());
    expect_refusal({cat("rank ", 1 - job.rank(), " is not in the team")},
                   [&] { job.fetch(atomic::add(word.data(), 1), 1 - job.rank()); });
  });
}

TEST(Checking, ACorrectProgramGivesTheSameResult) {
  const auto checksum = [](const char* check) {
    const Outcome outcome = run_program(
        {"farheap", "run", "-n", "3", "--nodes", "2", "--", cli::sibling_program("farheap-jacobi"), "--size",
         "64", "--iters", "9", "--memory", "host"},
        {{"FARHEAP_CHECK", check}});
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    return outcome.out.substr(outcome.out.rfind("checksum"));
  };
  EXPECT_EQ(checksum("1"), checksum("0"));
}

TEST(Checking, TheFirstBadAccessOfAKernelFailsTheJobAndIsNoted) {
  std::array<unsigned char, 1024> heap{};
  client::LiveAllocations live;
  live.add(&heap[256], 100, std::array{0, 70});
  std::uint64_t status = 0;
  const impl::JobContext table{.size = 71,
                               .heaps = {heap.data()},
                               .heap_limits = {heap.size()},
                               .status = &status,
                               .live = &live.list()};
  const auto check_bounds = impl::check_bounds<void>;

  EXPECT_TRUE(check_bounds(table, &heap[256], 100, 70));
  EXPECT_TRUE(check_bounds(table, &heap[0], 0, 70));
  EXPECT_TRUE(check_bounds(table, &status, 8, 0));  // a local side that is in no heap
  EXPECT_EQ(status, 0);
  EXPECT_FALSE(check_bounds(table, &heap[257], 100, 70));
  EXPECT_FALSE(check_bounds(table, &heap[255], 1, 0));
  EXPECT_FALSE(check_bounds(table, &heap[256], 1, 6));
  EXPECT_FALSE(check_bounds(table, &heap[300], SIZE_MAX, 0));

  expect_words(describe(impl::Fault::unpack(status), "rank 0"),
               {"of rank 70", "not within one live allocation"});
  EXPECT_EQ(live.list().bad_access.address, reinterpret_cast<std::uintptr_t>(&heap[257]));
  EXPECT_EQ(live.list().bad_access.bytes, 100);
}

TEST(Checking, ASearchIsRightWhileTheListChanges) {
  std::vector<char> heap(1024);
  const auto address = [&](int place) { return reinterpret_cast<std::uintptr_t>(&heap[place]); };
  client::LiveAllocations live;
  for (int place = 16; place < 1024; place += 16) live.add(&heap[place], 8, std::array{0});
  std::atomic<bool> is_done = false;
  std::thread changes([&] {
    for (int round = 0; round < 20'000; ++round) {
      live.add(heap.data(), 8, std::array{0});
      live.remove(heap.data());
    }
    is_done = true;
  });
  int misses = 0;
  for (int turn = 0; !is_done; ++turn)
    misses += impl::is_live(live.list(), address(16 + turn % 63 * 16), 8, 0) ? 0 : 1;
  changes.join();
  EXPECT_EQ(misses, 0);
  EXPECT_FALSE(impl::is_live(live.list(), address(0), 8, 0));
}

}  // namespace
}  // namespace farheap::testing
