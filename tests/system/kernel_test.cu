// What kernels can count on. The property test covers sizes, alignments and local buffers in general.
#include <csignal>

#include "farheap/device.cuh"
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/kernels.cuh"

namespace farheap::testing {
namespace {

/// The parameter's kind of memory is the target's. The caller is always a kernel.
class Kernels : public FabricTest {};

/// Waits for each round's data, counts the bytes that are not yet the round's, and answers.
__global__ void check_and_answer(Device fabric, const Byte* data, std::size_t size, DeviceCounter ping,
                                 DeviceCounter pong, int rounds, unsigned* stale) {
  for (int round = 1; round <= rounds; ++round) {
    if (!fabric.wait(block, ping, round)) return;
    for (std::size_t i = threadIdx.x; i < size; i += blockDim.x) {
      if (data[size - 1 - i] != Byte(round)) atomicAdd(stale, 1);
    }
    fabric.signal(block, pong, 0);
  }
}

KERNEL_TEST_P(Kernels, ASpinningKernelSeesEachMessageOfAHostThreadAndAnswers) {
  run(2, [](Job& job) {
    constexpr int kRounds = 25;
    for (const std::size_t size : {1, 8, 13, 4096, 1 << 20}) {
      const auto data = job.allocate<Byte>(size, memory());
      const Counter ping = job.counter(memory());
      const Counter pong = job.counter(Memory::host);
      for (int round = 1; round <= kRounds && job.rank() == 0; ++round) {
        job.put_signal(data.data(), Bytes(size, Byte(round)).data(), size, ping, 1);
        job.wait(pong, round);
      }
      if (job.rank() == 0) continue;
      const auto stale = upload(std::vector<unsigned>(1));
      check_and_answer<<<1, 1024>>>(job.device(), data.data(), size, ping, pong, kRounds, stale.get());
      finish_kernels();
      EXPECT_EQ(download(stale.get(), 1)[0], 0) << size << " bytes";
    }
  });
}

__global__ void get_without_blocking(Device fabric, Byte* to, const Byte* from, std::size_t share, int rank) {
  fabric.get_nbi(block, to + blockIdx.x * share, from + blockIdx.x * share, share, rank);
  fabric.quiet(block);
}

KERNEL_TEST_P(Kernels, ANonBlockingGetFillsCudaMallocMemory) {
  run(2, [](Job& job) {
    constexpr std::size_t kShare = (1 << 20) + 4097;  // together they need the ring several times over
    const auto data = job.allocate<Byte>(12 * kShare, memory());
    write_plainly(data.data(), noise(data.size(), job.rank()));
    const auto mine = upload(Bytes(data.size()));
    job.barrier();
    get_without_blocking<<<12, 1024>>>(job.device(), mine.get(), data.data(), kShare, 1 - job.rank());
    finish_kernels();
    expect_bytes(mine.get(), noise(data.size(), 1 - job.rank()), "cudaMalloc memory");
  });
}

__global__ void scatter(Device fabric, std::uint64_t* words, DeviceCounter arrived) {
  const std::uint64_t place = (fabric.rank() * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  fabric.put_signal_nbi(thread, words + place, &place, 1, arrived, 0);
}

KERNEL_TEST_P(Kernels, ThousandsOfThreadsOfLocalAndRemoteRanksAreEachCountedOnce) {
  run(3, [](Job& job) {
    const auto words = job.allocate<std::uint64_t>(3 * 32 * 256, memory());
    const Counter arrived = job.counter(memory());
    scatter<<<32, 256>>>(job.device(), words.data(), arrived);
    finish_kernels();
    job.signal(arrived, 0);
    job.barrier();  // whose quiet covers the kernel's commands
    if (job.rank() != 0) return;
    EXPECT_EQ(job.read(arrived), words.size() + 3);
    const auto found = download(words.data(), words.size());
    for (std::uint64_t place = 0; place < found.size(); ++place) ASSERT_EQ(found[place], place);
  });
}

/// Writes every word once in each round, in an order that puts one round's last beside the next one's first.
template <class Word>
__global__ void flood(Device fabric, Word* words, unsigned count, unsigned rounds) {
  for (unsigned round = 1; round <= rounds; ++round) {
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
      const unsigned place = (round % 2 == 0 ? i : count - 1 - i) * 1237 % count;
      fabric.put_value(words + place, static_cast<Word>(place * 0x9e3779b97f4a7c15 + round), 1);
    }
    fabric.fence(block);
  }
}

template <class Word>
void expect_last_flood(Job& job, Memory memory, unsigned count) {
  constexpr unsigned kRounds = 4;
  const auto words = job.allocate<Word>(count + 1, memory);
  if (job.rank() == 0) flood<<<1, 1024>>>(job.device(), words.data(), count, kRounds);
  finish_kernels();
  job.barrier();
  if (job.rank() == 0) return;
  const auto found = download(words.data(), words.size());
  for (unsigned place = 0; place < count; ++place)
    ASSERT_EQ(found[place], static_cast<Word>(place * 0x9e3779b97f4a7c15 + kRounds)) << place;
  EXPECT_EQ(found[count], 0);
}

KERNEL_TEST_P(Kernels, FloodsOfValuesKeepToTheirFences) {
  for (const char* scatter : {"kernel", "writes"}) {
    run({2, 2, {"--scatter", scatter}}, [](Job& job) {
      expect_last_flood<std::uint64_t>(job, memory(), 30000);
      expect_last_flood<std::uint32_t>(job, memory(), 30000);
      expect_last_flood<std::uint16_t>(job, memory(), 10000);
      expect_last_flood<std::uint8_t>(job, memory(), 100);
    });
  }
}

__global__ void get_and_put_back(Device fabric, Byte* local, Byte* remote, std::size_t share) {
  const std::size_t start = threadIdx.x * share;
  fabric.get(thread, local + start, remote + start, share, 1);
  fabric.put(thread, remote + blockDim.x * share + start, local + start, share, 1);
}

KERNEL_TEST_P(Kernels, TheThreadsOfOneWarpCanTogetherWantMoreThanTheRingHolds) {
  run(2, [](Job& job) {
    constexpr std::size_t kShare = 200000;
    const Bytes expected = noise(32 * kShare, 1);
    const auto data = job.allocate<Byte>(2 * expected.size(), memory());
    if (job.rank() == 1) write_plainly(data.data(), expected);
    job.barrier();
    if (job.rank() == 0) {
      const auto local = upload(Bytes(expected.size()));
      get_and_put_back<<<1, 32>>>(job.device(), local.get(), data.data(), kShare);
      finish_kernels();
    }
    job.barrier();
    if (job.rank() == 1) expect_bytes(&data[expected.size()], expected, "what came back");
  });
}

/// Records how many threads got false, which must be all or none.
__global__ void wait_for_nothing(Device fabric, DeviceCounter started, DeviceCounter never,
                                 std::uint64_t timeout_ns, unsigned* gave_up) {
  fabric.signal(block, started, fabric.size() - 1);
  if (!fabric.wait(block, never, 1, timeout_ns)) atomicAdd(gave_up, fabric.failed() ? 1000 : 1);
}

KERNEL_TEST_P(Kernels, AnExpiredWaitLeavesTheJobWell) {
  run(2, [](Job& job) {
    const Counter counters = job.counter(memory(), 2);
    const auto gave_up = upload(std::vector<unsigned>(1));
    wait_for_nothing<<<1, 96>>>(job.device(), counters[0], counters[1], 2'000'000, gave_up.get());
    finish_kernels();
    EXPECT_EQ(download(gave_up.get(), 1)[0], 96);
    job.barrier();
  });
}

ON_EVERY_FABRIC(Kernels);

KERNEL_TEST(KernelFaults, ASpinningKernelReturnsWhenItsPeerIsKilledAndTheProcessGoesOn) {
  for (const int nodes : {1, 2}) {
    const Cluster cluster(nodes);
    auto ranks = cluster.start(2, [](Options options) {
      const auto gave_up = upload(std::vector<unsigned>(1));
      {
        Job job = join(options);
        const Counter counters = job.counter(Memory::gpu, 2);
        if (job.rank() == 1) {
          job.wait(counters[0], 1);
          raise(SIGKILL);
        }
        wait_for_nothing<<<1, 96>>>(job.device(), counters[0], counters[1], FARHEAP_FOREVER, gave_up.get());
        finish_kernels();
        EXPECT_EQ(download(gave_up.get(), 1)[0], 96000);
        expect_error(FARHEAP_JOB_FAILED, {"rank 1", "disconnected without leaving"}, [&] { job.check(); });

        Job next = job.regroup().first;
        const Counter more = next.counter(Memory::gpu, 2);
        const auto gave_up_again = upload(std::vector<unsigned>(1));
        wait_for_nothing<<<1, 96>>>(next.device(), more[0], more[1], 2'000'000, gave_up_again.get());
        next.leave();
        EXPECT_EQ(download(gave_up_again.get(), 1)[0], 96);
      }
      options.size = 1;
      Job again = join(options);
      expect_bytes(again.allocate<Byte>(100, Memory::gpu).data(), Bytes(100), "the next job's memory");
    });
    expect_success(ranks[0]);
  }
}

__global__ void put_byte(Device fabric, Byte* to, int rank, bool* accepted) {
  const Byte value = 1;
  *accepted = fabric.put(thread, to, &value, 1, rank);
}

KERNEL_TEST(KernelFaults, ABadRankOrAddressFailsTheJobAndNotTheContext) {
  Cluster cluster(2);
  for (const bool bad_rank : {true, false}) {
    auto ranks = cluster.start(2, [&](const Options& options) {
      Job job = join(options);
      const auto data = job.allocate<Byte>(1, Memory::gpu);
      if (job.rank() == 0) {
        const auto outside = upload(Bytes{1});
        put_byte<<<1, 1>>>(job.device(), bad_rank ? data.data() : outside.get(), bad_rank ? -3 : 1,
                           reinterpret_cast<bool*>(outside.get()));
        finish_kernels();
        EXPECT_EQ(download(outside.get(), 1)[0], 0);
      }
      expect_error(FARHEAP_JOB_FAILED,
                   {"a kernel of rank 0 (node node-0)", bad_rank ? "rank -3" : "outside the heaps"},
                   [&] { job.barrier(); });
    });
    expect_success(ranks);
  }
}

__global__ void put_all(Device fabric, Byte* to, const Byte* from, std::size_t size) {
  fabric.put(block, to, from, size, 0);
}

KERNEL_TEST(KernelCopy, EveryPairOfAlignmentsMovesExactlyItsBytes) {
  Cluster(1).run(1, [](Job& job) {
    constexpr std::size_t kStride = 160 << 10;
    const Bytes source = noise(kStride, 1);
    const auto from = upload(source);
    for (const std::size_t size : {3, 47, 64, 79, 150001}) {
      const auto to = job.allocate<Byte>(256 * kStride, Memory::gpu);
      Bytes expected(to.size());
      for (std::size_t pair = 0; pair < 256; ++pair) {
        const std::size_t start = pair * kStride + pair % 16;
        put_all<<<1, pair % 2 == 0 ? 1024 : 40>>>(job.device(), &to[start], from.get() + pair / 16, size);
        std::copy_n(&source[pair / 16], size, &expected[start]);
      }
      finish_kernels();
      expect_bytes(to.data(), expected, cat(size, " bytes"));
    }
  });
}

}  // namespace
}  // namespace farheap::testing
