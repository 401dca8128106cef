// Streams, graphs and cooperative launches, and the atomics of many GPU threads.
#include <cooperative_groups.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "farheap/device.cuh"
#include "farheap/launch.cuh"
#include "tests/harness/bytes.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/kernels.cuh"

namespace farheap::testing {
namespace {

class KernelStreams : public FabricTest {};

std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

template <class Record>
void replay(cudaStream_t stream, int times, Record record) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  record();
  check_cuda(cudaStreamEndCapture(stream, &graph));
  check_cuda(cudaGraphInstantiate(&executable, graph));
  for (int time = 0; time < times; ++time) check_cuda(cudaGraphLaunch(executable, stream));
  finish_kernels();
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

struct Counts {
  int rounds;
  int wrong;
};

__global__ void fill(float* data, int count, int factor, const Counts* counts) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) data[i] = factor * (counts->rounds + i % 7);
}

__global__ void verify(const float* data, int count, int factor, Counts* counts) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    if (data[i] != factor * (counts->rounds + i % 7)) atomicAdd(&counts->wrong, 1);
  }
  __syncthreads();
  if (threadIdx.x == 0) ++counts->rounds;
}

__global__ void put_to_previous(Device fabric, float* to, const float* from, int count) {
  fabric.put_nbi(block, to, from, count, (fabric.rank() + fabric.size() - 1) % fabric.size());
}

void expect_rounds(const std::shared_ptr<Counts>& counts, int rounds) {
  EXPECT_EQ(download(counts.get(), 1)[0].rounds, rounds);
  EXPECT_EQ(download(counts.get(), 1)[0].wrong, 0);
}

KERNEL_TEST(KernelGraphs, ACapturedAllReduceIsRightOnAThousandReplaysWithChangingInput) {
  for (const int nodes : {1, 2}) {
    Cluster(nodes).run(2, [](Job& job) {
      const auto stream = make_stream();
      const auto data = job.allocate<float>(300000, Memory::gpu);
      for (const int count : {1000, 300000}) {
        const int replays = count == 1000 ? 1000 : 30;
        const auto counts = upload(std::vector<Counts>(1));
        replay(stream.get(), replays, [&] {
          fill<<<1, 1024, 0, stream.get()>>>(data.data(), count, job.rank() + 1, counts.get());
          job.world().run(all_reduce(data.data(), data.data(), count, Reduce::sum), stream.get());
          verify<<<1, 1024, 0, stream.get()>>>(data.data(), count, 3, counts.get());
        });
        expect_rounds(counts, replays);
      }
    });
  }
}

// A block with all of a multiprocessor's shared memory, like that of a matrix product, runs only on an empty
// one.
KERNEL_TEST(KernelLaunch, RanksThatWaitInACollectiveLeaveALateRankAWholeMultiprocessor) {
  Cluster(1).run(4, [](Job& job) {
    constexpr int kCount = 1 << 20;
    int most_shared = 0;
    check_cuda(cudaDeviceGetAttribute(&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    check_cuda(cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared));
    const auto data = job.allocate<float>(kCount, Memory::gpu);
    const auto counts = upload(std::vector<Counts>(1));
    const Counter queued = job.counter(Memory::host);
    job.world().reserve_scratch(Memory::gpu);

    const bool is_late = job.rank() == 3;
    if (is_late) {
      job.wait(queued, 3);
      let_time_pass(50ms);
    }
    fill<<<1, 1024, most_shared>>>(data.data(), kCount, job.rank() + 1, counts.get());
    finish_kernels();
    job.world().run(all_reduce(data.data(), data.data(), kCount, Reduce::sum), nullptr);
    if (!is_late) job.signal(queued, 3);
    finish_kernels();
    verify<<<1, 1024>>>(data.data(), kCount, 10, counts.get());
    expect_rounds(counts, 1);
  });
}

// With sizes on both sides of each limit at which a stream takes other kernels, and with and without whole
// rows.
KERNEL_TEST_P(KernelStreams, ReductionsAndBarriersFollowEachOtherWithNoWaitOfTheHost) {
  run(3, [](Job& job) {
    const auto stream = make_stream();
    const auto data = job.allocate<float>(100001, memory());
    const auto counts = upload(std::vector<Counts>(1));
    job.device();  // kernels reach the host heap once a GPU is bound
    int rounds = 0;
    for (const int count : {1, 2, 3, 64, 65, 512, 513, 5461, 5462, 100000}) {
      for (float* place : {&data[0], &data[1]}) {
        fill<<<1, 1024, 0, stream.get()>>>(place, count, job.rank() + 1, counts.get());
        job.world().run(all_reduce(place, place, count, Reduce::sum), stream.get());
        if (++rounds % 3 == 0) job.world().run(barrier(), stream.get());
        verify<<<1, 1024, 0, stream.get()>>>(place, count, 6, counts.get());
      }
    }
    finish_kernels();
    expect_rounds(counts, rounds);
  });
}

KERNEL_TEST_P(KernelStreams, ATeamsCallsStayInOrderAcrossStreamsAndTheHost) {
  run(2, [](Job& job) {
    constexpr std::size_t kCount = 200'000;
    const std::array streams{make_stream(), make_stream()};
    const auto data = upload(std::vector<int>(kCount, 1));
    job.world().reserve_scratch(Memory::gpu);
    for (int call = 0; call < 12; ++call) {
      const auto doubling = all_reduce(data.get(), data.get(), call % 4 == 0 ? 1 : kCount, Reduce::sum);
      call % 3 == 2 ? job.world().run(doubling) : job.world().run(doubling, streams.at(call % 3).get());
    }
    const std::vector<int> result = download(data.get(), kCount);
    EXPECT_EQ(result[0], 1 << 12);
    EXPECT_EQ(std::count(result.begin(), result.end(), 1 << 9), kCount - 1);
  });
}

KERNEL_TEST_P(KernelStreams, AGroupOfSendsAndReceivesCanBeReplayed) {
  run(3, [](Job& job) {
    const auto stream = make_stream();
    const int next = (job.rank() + 1) % 3;
    const int previous = (job.rank() + 2) % 3;
    for (const int count : {5, 700'000}) {
      const auto data = upload(std::vector<float>(4 * count));
      const auto part = [&](int index) { return data.get() + index * count; };
      const auto counts = upload(std::vector<Counts>(3));
      replay(stream.get(), 3, [&] {
        fill<<<1, 1024, 0, stream.get()>>>(part(0), count, job.rank() + 1, counts.get());
        job.world().run_group({send_to(part(0), count, next), receive_from(part(1), count, previous),
                               send_to(part(0), count, next), receive_from(part(2), count, previous),
                               send_to(part(0), count, job.rank()), receive_from(part(3), count, job.rank())},
                              stream.get());
        for (int index = 0; index < 3; ++index)
          verify<<<1, 1024, 0, stream.get()>>>(part(index + 1), count,
                                               (index < 2 ? previous : job.rank()) + 1, counts.get() + index);
      });
      for (int index = 0; index < 3; ++index) expect_rounds({counts, counts.get() + index}, 3);
    }
  });
}

KERNEL_TEST_P(KernelStreams, ABarrierCompletesThePutsOfEarlierKernels) {
  run(3, [](Job& job) {
    constexpr int kCount = 1000000;
    const auto stream = make_stream();
    const auto data = job.allocate<float>(2 * kCount, memory());
    const auto counts = upload(std::vector<Counts>(1));
    replay(stream.get(), 5, [&] {
      fill<<<1, 1024, 0, stream.get()>>>(data.data(), kCount, 1, counts.get());
      put_to_previous<<<1, 256, 0, stream.get()>>>(job.device(), &data[kCount], data.data(), kCount);
      job.world().run(barrier(), stream.get());
      verify<<<1, 1024, 0, stream.get()>>>(&data[kCount], kCount, 1, counts.get());
      job.world().run(barrier(), stream.get());
    });
    expect_rounds(counts, 5);
  });
}

KERNEL_TEST_P(KernelStreams, EachReplayOfAnExchangeWaitsAfresh) {
  run(2, [](Job& job) {
    const auto stream = make_stream();
    const Stream on = job.on(stream.get());
    const int peer = 1 - job.rank();
    for (const int count : {3, 200000}) {
      const auto inbox = job.allocate<float>(count, memory());
      const Counter counters = job.counter(memory(), 2);
      const auto mine = upload(std::vector<float>(count));
      const auto counts = upload(std::vector<Counts>(1));
      replay(stream.get(), 10, [&] {
        fill<<<1, 1024, 0, stream.get()>>>(mine.get(), count, job.rank() + 1, counts.get());
        on.put_signal(inbox.data(), mine.get(), count, counters[0], peer);
        on.take(counters[0]);
        on.get(mine.get(), inbox.data(), count, job.rank());
        verify<<<1, 1024, 0, stream.get()>>>(mine.get(), count, peer + 1, counts.get());
        on.signal(counters[1], peer, 5);
        on.take(counters[1], 5);
      });
      expect_rounds(counts, 10);
    }
  });
}

KERNEL_TEST_P(KernelStreams, ManyThreadsEachUseAStreamOfTheirOwn) {
  run(2, [](Job& job) {
    constexpr std::size_t kSize = 400001;
    const auto data = job.allocate<Byte>(3 * kSize, memory());
    const auto flags = job.allocate<std::uint64_t>(3, memory());
    const Counter done = job.counter(memory(), 3);
    const auto local = upload(noise(3 * kSize, job.rank()));
    const std::array streams{make_stream(), make_stream(), make_stream()};
    const int peer = 1 - job.rank();
    const auto on_each = [&](auto queue) {
      std::vector<std::thread> threads;
      for (std::size_t lane = 0; lane < 3; ++lane)
        threads.emplace_back([&, lane] { queue(job.on(streams[lane].get()), lane); });
      for (std::thread& thread : threads) thread.join();
    };
    // Streams may share a queue of the GPU, so all that the peer waits for goes in before any wait of ours.
    on_each([&](const Stream& on, std::size_t lane) {
      on.put_signal(&data[lane * kSize], local.get() + lane * kSize, kSize, atomic::add(&flags[lane], 9),
                    peer);
    });
    on_each([&](const Stream& on, std::size_t lane) {
      on.wait(until(&flags[lane], Compare::equal, 9));
      on.quiet();
      on.get(local.get() + lane * kSize, &data[lane * kSize], kSize, job.rank());
      on.signal(done[lane], peer);
    });
    on_each([&](const Stream& on, std::size_t lane) { on.wait(done[lane], 1); });
    finish_kernels();
    expect_bytes(local.get(), noise(3 * kSize, peer), "what each stream got after its wait");
    Byte pageable = 0;
    expect_error(FARHEAP_INVALID_ARGUMENT, {"that a kernel can address"},
                 [&] { job.on(nullptr).get(&pageable, data.data(), 1, peer); });
  });
}

__global__ void draw(Device fabric, std::uint64_t* next, int owner, std::uint64_t* drawn, float* weight) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 2 == 0) drawn[i] = fabric.fetch(atomic::add(next, 1), owner);
  if (i % 2 == 1) fabric.fetch_nbi(drawn + i, atomic::add(next, 1), owner);
  fabric.apply(atomic::add(weight, 0.5F), owner);
}

KERNEL_TEST_P(KernelStreams, LocalAndRemoteKernelsAndHostsDrawEachTicketExactlyOnce) {
  run(3, [](Job& job) {
    constexpr std::size_t kEach = 4 * 512 + 5;
    for (const Team& team : {job.world(), job.world().split_by_node()}) {
      const auto next = team.allocate<std::uint64_t>(1, memory());
      const auto weight = team.allocate<float>(1, memory());
      const auto drawn = team.allocate<std::uint64_t>(kEach, Memory::host);
      const int owner = team.job_rank(0);
      draw<<<4, 512>>>(job.device(), next.data(), owner, drawn.data(), weight.data());
      for (std::size_t i = kEach - 5; i < kEach; ++i)
        drawn[i] = job.fetch(atomic::add(next.data(), 1), owner);
      finish_kernels();
      team.run(barrier());
      std::vector<std::uint64_t> all(team.size() * kEach);
      team.run(all_gather(all.data(), drawn.data(), kEach));
      std::sort(all.begin(), all.end());
      for (std::uint64_t ticket = 0; ticket < all.size(); ++ticket) ASSERT_EQ(all[ticket], ticket);
      EXPECT_EQ(job.fetch(atomic::read(weight.data()), owner), 1024.0F * team.size());
    }
  });
}

ON_EVERY_FABRIC(KernelStreams);

__global__ void has_hardware_atomics(Device fabric, std::uint64_t* word, bool* result) {
  const auto& table = *static_cast<const impl::JobContext*>(reinterpret_cast<DeviceHandle&>(fabric).table);
  fabric.fetch(atomic::add(word, 1), fabric.rank() ^ 1);  // the first one asks the daemon
  const impl::Ticket before = impl::load_relaxed(&table.producer->reserved);
  fabric.fetch(atomic::add(word, 1), fabric.rank() ^ 1);
  *result = impl::load_relaxed(&table.producer->reserved) == before;
}

KERNEL_TEST(KernelTeams, NeighboursInALargerJobUseHardwareAtomicsIfTheDaemonDeliversByKernel) {
  for (const bool by_kernel : {true, false}) {
    SCOPED_TRACE(by_kernel);
    Cluster(2, {"--scatter", by_kernel ? "kernel" : "writes"}).run(4, [&](Job& job) {
      const auto result = job.allocate<bool>(1, Memory::host);
      for (const Team& team : {job.world().split_by_node(), job.world()}) {
        const auto word = team.allocate<std::uint64_t>(1, Memory::gpu);
        has_hardware_atomics<<<1, 1>>>(job.device(), word.data(), result.data());
        finish_kernels();
        EXPECT_EQ(result[0], by_kernel);
        job.barrier();
        EXPECT_EQ(job.fetch(atomic::read(word.data()), job.rank()), 2);
      }
    });
  }
}

KERNEL_TEST(KernelTeams, StreamsThatDisagreeFailTheJobWithEveryRanksCall) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    const auto data = job.allocate<int>(100000, Memory::gpu);
    expect_error(FARHEAP_JOB_FAILED,
                 {"rank 0 called all-reduce of 20 bytes", "rank 1 called all-reduce of 400000 bytes"}, [&] {
                   job.world().run(
                       all_reduce(data.data(), data.data(), job.rank() == 0 ? 5 : 100000, Reduce::max),
                       nullptr);
                   finish_kernels();
                   job.check();
                 });
  });
  expect_success(ranks);
}

__global__ void give_up(Device fabric) { fabric.abandon(); }

KERNEL_TEST(KernelFaults, AStreamStopsAtAFailedWaitUntilTheHandlerHasReturned) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    const Counter never = job.counter(Memory::gpu);
    const Counter ready = job.counter(Memory::host);
    static std::atomic<bool> was_held = false;
    const auto watch_stream = [](const char*, void* stream) {
      const auto start = std::chrono::steady_clock::now();
      // A wait sees a failure within milliseconds, so one that is not held has ended long before this does.
      while (cudaStreamQuery(static_cast<cudaStream_t>(stream)) == cudaErrorNotReady && !was_held)
        was_held = std::chrono::steady_clock::now() - start > 300ms;
    };
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (job.rank() == 0) farheap_on_failure(job.handle(), watch_stream, stream);
    if (job.rank() == 0) job.on(stream).wait(never, 1);
    // A barrier would not do, since the job could fail while rank 0 is still in it.
    if (job.rank() == 0) job.signal(ready, 1);
    if (job.rank() == 1) job.wait(ready, 1);
    if (job.rank() == 1) give_up<<<1, 1>>>(job.device());
    finish_kernels();
    EXPECT_EQ(was_held, job.rank() == 0);
    expect_error(FARHEAP_JOB_FAILED, {"a kernel of rank 1 (node node-1) gave up"}, [&] { job.check(); });
  });
  expect_success(ranks);
}

KERNEL_TEST(KernelGraphs, AllocationUnderCaptureIsRefusedWithAdvice) {
  Cluster(1).run(1, [](Job& job) {
    job.device();
    for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
      cudaStream_t stream = nullptr;
      cudaGraph_t graph = nullptr;
      check_cuda(cudaStreamCreateWithFlags(&stream, flags));
      check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      expect_error(FARHEAP_INVALID_ARGUMENT, {"being captured", "before the capture"},
                   [&] { job.allocate<int>(1, Memory::gpu); });
      cudaStreamEndCapture(stream, &graph);
      cudaGetLastError();
      expect_bytes(job.allocate<Byte>(8, Memory::gpu).data(), Bytes(8), "an allocation afterwards");
    }
  });
}

__global__ void count_blocks(Device fabric, DeviceCounter arrived, unsigned* seen) {
  fabric.signal(block, arrived, 0);
  cooperative_groups::this_grid().sync();
  if (fabric.wait(block, arrived, gridDim.x) && threadIdx.x == 0) atomicAdd(seen, 1);
}

WHOLE_GPU_TEST(KernelLaunch, ACooperativeGridIsAsLargeAsFitsAndNoLarger) {
  Cluster(1).run(1, [](Job& job) {
    const Counter arrived = job.counter(Memory::gpu);
    const auto seen = upload(std::vector<unsigned>(1));
    const unsigned most = resident_blocks(count_blocks, 256);
    expect_error(FARHEAP_INVALID_ARGUMENT, {cat("runs ", most, " blocks")}, [&] {
      launch_cooperative(count_blocks, {most + 1, 256}, job.device(), arrived, seen.get());
    });
    launch_cooperative(count_blocks, {0, 256}, job.device(), arrived, seen.get());
    finish_kernels();
    EXPECT_EQ(download(seen.get(), 1)[0], most);
  });
}

}  // namespace
}  // namespace farheap::testing
