// What host threads can count on, on every path and kind of memory.
#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"

namespace farheap::testing {
namespace {

class Operations : public FabricTest {};

TEST_P(Operations, PathsAndPeerPointersFollowTheNodes) {
  run(2, [](Job& job) {
    const bool mapped = link() == Link::direct;
    const bool near = mapped || link() == Link::unmapped;
    const int peer = 1 - job.rank();
    const auto data = job.allocate<Byte>(64, memory());
    write_plainly(data.data(), noise(64, job.rank()));
    job.barrier();
    EXPECT_EQ(job.path_to(peer), near ? Path::direct : Path::proxied);
    EXPECT_EQ(job.node_of(1), near ? "node-0" : "node-1");
    EXPECT_EQ(job.peer_pointer(&data[3], job.rank()), &data[3]);
    ASSERT_EQ(job.peer_pointer(data.data(), peer) != nullptr, mapped);
    if (mapped) expect_bytes(job.peer_pointer(data.data(), peer), noise(64, peer), "the peer's memory");
  });
}

TEST_P(Operations, NoBytesAndNullPointersStillSignal) {
  run(2, [](Job& job) {
    const Counter arrived = job.counter(memory());
    job.put<Byte>(nullptr, nullptr, 0, 1 - job.rank());
    job.get<Byte>(nullptr, nullptr, 0, 1 - job.rank());
    job.put_signal<Byte>(nullptr, nullptr, 0, arrived, 1 - job.rank(), 7);
    job.wait(arrived, 7);
    EXPECT_EQ(job.read(arrived), 7);
  });
}

TEST_P(Operations, AnExpiredWaitCanBeTakenUpAgain) {
  run(2, [](Job& job) {
    const Counter arrived = job.counter(memory());
    EXPECT_FALSE(job.wait(arrived, 1, 0ms));
    EXPECT_FALSE(job.wait(arrived, 1, 5ms));
    job.barrier();
    job.signal(arrived, 1 - job.rank());
    EXPECT_TRUE(job.wait(arrived, 1, kTestTimeout));
  });
}

TEST_P(Operations, ASignalFollowsAllOfALongTransferAndWhatWasFencedBeforeIt) {
  run(2, [](Job& job) {
    constexpr std::size_t kSize = (9 << 20) + 5;  // more than a channel has in flight, and than a ring stages
    const auto data = job.allocate<Byte>(kSize, memory());
    const auto plain = allocate_plainly(kSize, memory());
    const Counter arrived = job.counter(Memory::host);
    for (std::uint64_t round = 1; round <= 4; ++round) {
      const Bytes expected = noise(kSize, round);
      Byte* source = round % 2 == 0 ? data.data() : plain.get();
      if (job.rank() == 0) write_plainly(source, expected);
      if (job.rank() == 0 && round <= 2) job.put_signal_nbi(data.data(), source, kSize, arrived, 1);
      if (job.rank() == 0 && round > 2) {
        job.put_nbi(data.data(), source, kSize, 1);
        job.fence();
        job.signal(arrived, 1);
      }
      if (job.rank() == 1) {
        job.wait(arrived, round);
        expect_bytes(&data[kSize - 64], {expected.end() - 64, expected.end()}, "the end, which comes last");
        expect_bytes(data.data(), expected, cat("round ", round));
      }
      job.barrier();
    }
    job.get(plain.get(), data.data(), kSize, 1);
    expect_bytes(plain.get(), noise(kSize, 4), "a long staged get");
  });
}

TEST_P(Operations, AFenceOrdersLongPutsToOnePlaceAndABlockingOneFreesItsSource) {
  run(2, [](Job& job) {
    constexpr std::size_t kSize = 100 << 10;  // so that several are under way at once
    constexpr std::size_t kPuts = 4;
    const auto heap = job.allocate<Byte>((kPuts + 1) * kSize, memory());
    Byte* const inbox = &heap[kPuts * kSize];
    for (std::uint64_t round = 0; round < 8; ++round) {
      const Bytes sources = noise(kPuts * kSize, round);
      const bool blocks = round % 4 == 3;
      write_plainly(heap.data(), sources);
      for (std::size_t i = 0; i < kPuts && !blocks; ++i) {
        job.put_nbi(inbox, &heap[i * kSize], kSize, 1 - job.rank());
        job.fence();
      }
      if (blocks) {
        job.put(inbox, &heap[(kPuts - 1) * kSize], kSize, 1 - job.rank());
        write_plainly(&heap[(kPuts - 1) * kSize], Bytes(kSize));
      }
      Bytes expected(sources.end() - kSize, sources.end());
      if (round % 2 == 0) job.put(inbox, &++expected[0], 1, 1 - job.rank());  // as a signal follows its data
      job.barrier();
      expect_bytes(inbox, expected, cat("round ", round));
      job.barrier();
    }
  });
}

// It is long enough for the daemon to send it from where it is.
TEST_P(Operations, AVeryLongBlockingPutFreesItsSourceToo) {
  run(2, [](Job& job) {
    constexpr std::size_t kSize = 4 * kMiB + 40001;
    constexpr std::size_t kEnd = 64 * kKiB;
    const auto heap = job.allocate<Byte>(2 * kSize, memory());
    const Counter arrived = job.counter(memory());
    const Bytes zeros(kEnd);
    for (std::uint64_t round = 1; round <= 4; ++round) {
      const Bytes source = noise(kSize, round);
      write_plainly(heap.data(), source);
      job.put_signal(&heap[kSize], heap.data(), kSize, arrived, 1 - job.rank());
      write_plainly(&heap[kSize - kEnd], zeros);
      job.wait(arrived, round);
      expect_bytes(&heap[kSize], source, cat("round ", round));
      job.barrier();
    }
  });
}

TEST_P(Operations, ManyThreadsOverfillTheRingAndLoseNothing) {
  run(3, [](Job& job) {
    constexpr std::size_t kThreads = 3;
    constexpr std::size_t kEach = 1500;
    const auto words = job.allocate<std::uint64_t>(3 * kThreads * kEach, memory());
    const Counter arrived = job.counter(memory());
    const auto send = [&](std::size_t thread) {
      for (std::uint64_t i = 0; i < kEach; ++i) {
        const std::uint64_t place = (job.rank() * kThreads + thread) * kEach + i;
        job.put_signal(&words[place], &place, 1, arrived, 0);
        std::uint64_t read_back = 0;
        if (i % 300 != 0) continue;
        job.quiet();
        job.get(&read_back, &words[place], 1, 0);
        EXPECT_EQ(read_back, place);
      }
    };
    std::vector<std::jthread> threads(kThreads);
    for (std::size_t thread = 0; thread < kThreads; ++thread) threads[thread] = std::jthread(send, thread);
    threads.clear();
    job.barrier();
    if (job.rank() != 0) return;
    EXPECT_EQ(job.read(arrived), words.size());
    std::vector<std::uint64_t> found(words.size());
    job.get(found.data(), words.data(), words.size(), 0);
    for (std::uint64_t place = 0; place < found.size(); ++place) ASSERT_EQ(found[place], place);
  });
}

TEST_P(Operations, NoRankPassesABarrierBeforeEveryPutHasLanded) {
  run(5, [](Job& job) {
    const auto seen = job.allocate<int>(10, memory());
    for (int round = 1; round <= 30; ++round) {
      int* row = &seen[round % 2 == 0 ? 0 : 5];
      for (int rank = 0; rank < 5; ++rank) job.put(row + job.rank(), &round, 1, rank);
      job.barrier();
      std::vector<int> found(5);
      job.get(found.data(), row, 5, job.rank());
      ASSERT_EQ(found, std::vector<int>(5, round));
    }
  });
}

TEST_P(Operations, OffsetsPastFourGibibytesDoNotWrap) {
  // This takes 8 GiB of the GPU, so copies of the test program that run at once take turns.
  const Descriptor program(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  if (memory() == Memory::gpu) flock(program.get(), LOCK_EX);
  run(2, [](Job& job) {
    constexpr std::size_t kFar = std::size_t{1} << 32U;
    const auto data = job.allocate<Byte>(kFar + (1 << 20), memory());
    const Bytes mine = noise(100001, job.rank());
    write_plainly(&data[kFar + 500000], mine);
    job.put(&data[kFar - 7], &data[kFar + 500000], mine.size(), 1 - job.rank());
    job.barrier();
    expect_bytes(&data[kFar - 7], noise(mine.size(), 1 - job.rank()), "across the 4 GiB line");
    expect_bytes(data.data(), Bytes(1 << 20), "the start of the allocation");
    Bytes back(mine.size());
    job.get(back.data(), &data[kFar - 7], back.size(), 1 - job.rank());
    EXPECT_TRUE(back == mine);
  });
  flock(program.get(), LOCK_UN);  // closing is not enough, since shared processes may have inherited it
}

TEST_P(Operations, ARanksMemoryCanBeUsedAfterItHasLeft) {
  run(2, [](Job& job) {
    const auto data = job.allocate<Byte>(5000, memory());
    write_plainly(data.data(), noise(5000, job.rank()));
    job.barrier();
    if (job.rank() == 1) return job.leave();
    expect_error(FARHEAP_DISAGREEMENT, {"rank 1 left"}, [&] { job.counter(Memory::host); });
    Bytes found(5000);
    job.get(found.data(), data.data(), 5000, 1);
    EXPECT_TRUE(found == noise(5000, 1));
  });
}

TEST_P(Operations, BadArgumentsAreRefusedAndTheJobGoesOn) {
  run(2, [](Job& job) {
    const auto data = job.allocate<Byte>(64, memory());
    const Counter arrived = job.counter(memory());
    const int peer = 1 - job.rank();
    Bytes mine(64);
    farheap_counter outside{};
    const auto refused = [](const std::string& word, const std::function<void()>& call) {
      expect_error(FARHEAP_INVALID_ARGUMENT, {word}, call);
    };
    refused("no rank 2", [&] { job.put(data.data(), mine.data(), 1, 2); });
    refused("no rank -1", [&] { job.get(mine.data(), data.data(), 1, -1); });
    refused("the destination", [&] { job.put(mine.data(), mine.data(), 1, peer); });
    refused("the destination", [&] { job.put(data.data(), mine.data(), std::size_t{1} << 30U, peer); });
    refused("the source", [&] { job.get(mine.data(), data.data(), SIZE_MAX, peer); });
    refused("no rank 2", [&] { job.put_value(data.data(), 1, 2); });
    refused("the destination", [&] { job.put_value(mine.data(), 1, peer); });
    for (const std::size_t bytes : {0, 9})
      refused("1 to 8 bytes",
              [&] { impl::check(farheap_put_value(job.handle(), data.data(), 1, bytes, peer)); });
    refused("is null", [&] { job.put<Byte>(data.data(), nullptr, 1, peer); });
    refused("the counter", [&] { job.signal(DeviceCounter(&outside), peer); });
    refused("the counter", [&] { job.wait(DeviceCounter(), 1); });
    refused("not aligned",
            [&] { job.signal(DeviceCounter(reinterpret_cast<farheap_counter*>(&data[4])), peer); });
    job.signal(arrived, peer);
    job.wait(arrived, 1);
  });
}

ON_EVERY_FABRIC(Operations);

}  // namespace
}  // namespace farheap::testing
