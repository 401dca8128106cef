// The direct path to GPU memory: copies that are made side by side or only queued, and a stream's quiet.
#include <algorithm>
#include <array>
#include <functional>

#include "farheap/device.cuh"
#include "farheap/launch.cuh"
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/kernels.cuh"

namespace farheap::testing {
namespace {

__global__ void put_rows(Device fabric, Strided rows) { fabric.put_nbi(block, rows); }

KERNEL_TEST(DirectCopies, RowsAndBatchesOfEveryCallerMoveExactlyTheirBytes) {
  Cluster(1).run(1, [](Job& job) {
    constexpr std::ptrdiff_t kBytes = 4 << 20;
    const Bytes source = noise(kBytes, 1);
    const auto from = upload(source);
    const auto to = job.allocate<Byte>(kBytes, Memory::gpu);
    const std::vector<std::function<void(const Strided&)>> callers{
        [&](const Strided& rows) { job.put_nbi(rows); },
        [&](const Strided& rows) { job.on(nullptr).put(rows); },
        [&](const Strided& rows) { put_rows<<<1, 256>>>(job.device(), rows); },
        [&](const Strided& rows) { put_rows<<<1, 44>>>(job.device(), rows); },
        [&](const Strided& rows) {
          std::vector<Transfer> batch;
          for (std::size_t row = 0; row < rows.count; ++row) batch.push_back(impl::row_of(rows, row));
          job.put_nbi(batch.data(), batch.size());
        }};
    for (const auto [width, count] :
         {std::pair{1, 1000}, {8, 40000}, {100, 3}, {512, 241}, {5001, 9}, {900001, 2}}) {
      // The rows are put in reverse order, with gaps between them.
      const std::ptrdiff_t stride = 2 * width;
      const std::ptrdiff_t top = (count - 1) * stride;
      Bytes expected(kBytes);
      for (std::ptrdiff_t row = 0; row < count; ++row)
        std::copy_n(&source[row * width], width, &expected[top - row * stride]);
      for (std::size_t caller = 0; caller < callers.size(); ++caller) {
        check_cuda(cudaMemset(to.data(), 0, kBytes));
        finish_kernels();
        callers[caller](strided(&to[top], -stride, from.get(), width, width, count, 0));
        job.quiet();
        finish_kernels();
        expect_bytes(to.data(), expected, cat(count, " rows of ", width, " bytes by caller ", caller));
      }
    }
  });
}

KERNEL_TEST(DirectCopies, EachCallThatPromisesCompletionWaitsForAHostThreadsQueuedCopies) {
  Cluster(1).run(1, [](Job& job) {
    constexpr std::size_t kWords = 8 << 20;  // these take a millisecond to cross the bus
    const auto on_gpu = job.allocate<std::uint64_t>(kWords, Memory::gpu);
    const auto on_host = job.allocate<std::uint64_t>(kWords, Memory::host);
    const std::vector<std::function<void()>> completions{
        [&] { job.quiet(); }, [&] { job.fence(); }, [&] { job.barrier(); }, [&] { job.request().wait(); }};
    for (std::uint64_t round = 1; round <= completions.size(); ++round) {
      job.put(&on_gpu[kWords - 1], &round, 1, 0);
      job.put_nbi(on_host.data(), on_gpu.data(), kWords, 0);
      completions[round - 1]();
      EXPECT_EQ(on_host[kWords - 1], round);
    }
  });
}

__global__ void __launch_bounds__(1024) spin_until_set(const volatile int* flag, volatile int* has_started) {
  *has_started = 1;
  while (*flag == 0) __nanosleep(1000);
}

WHOLE_GPU_TEST(DirectCopies, AHostThreadReachesGpuMemoryWhileKernelsFillTheGpu) {
  Cluster(1).run(1, [](Job& job) {
    const auto words = job.allocate<int>(9, Memory::gpu);
    const auto has_started = job.allocate<int>(1, Memory::host);
    spin_until_set<<<resident_blocks(spin_until_set, 1024), 1024>>>(&words[8], has_started.data());
    job.wait(until(has_started.data(), Compare::equal, 1));
    const std::array sent{1, 2, 3, 4};
    std::array<int, 4> got{};
    job.put_nbi(strided(words.data(), 2, sent.data(), 1, 1, 4, 0));
    job.quiet();
    job.get_nbi(strided(got.data(), 1, words.data(), 2, 1, 4, 0));
    job.put_nbi(&words[8], sent.data(), 1, 0);
    job.quiet();
    finish_kernels();
    EXPECT_EQ(got, sent);
  });
}

/// An atomic on host memory goes through the ring.
__global__ void add_to_host(Device fabric, std::uint64_t* word) { fabric.apply(atomic::add(word, 1), 0); }

std::size_t launches_of_quiet(const Job& job) {
  cudaGraph_t graph = nullptr;
  std::size_t launches = 0;
  check_cuda(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  job.on(cudaStreamPerThread).quiet();
  check_cuda(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  check_cuda(cudaGraphGetNodes(graph, nullptr, &launches));
  check_cuda(cudaGraphDestroy(graph));
  return launches;
}

KERNEL_TEST(DirectCopies, AStreamsQuietLaunchesNothingUnlessTheRingWasUsedFirstAndCompletesItsCommands) {
  Cluster(1).run(2, [](Job& job) {
    constexpr std::uint64_t kAdds = 16 * 256;
    const bool uses_ring_first = job.rank() == 1;
    const auto seen = job.allocate<std::uint64_t>(1, Memory::gpu);
    const auto words = job.allocate<std::uint64_t>(3, Memory::host);
    if (uses_ring_first) add_to_host<<<1, 1>>>(job.device(), &words[2]);
    job.on(nullptr).quiet();
    finish_kernels();
    EXPECT_EQ(launches_of_quiet(job), uses_ring_first ? 1 : 0);

    std::uint64_t* word = &words[job.rank()];
    add_to_host<<<16, 256>>>(job.device(), word);
    job.on(nullptr).quiet();
    job.on(nullptr).get(seen.data(), word, 1, 0);
    EXPECT_EQ(download(seen.data(), 1)[0], kAdds);
    job.barrier();
  });
}

}  // namespace
}  // namespace farheap::testing
