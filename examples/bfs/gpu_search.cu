// The search for GPU memory. Each thread waits for its own atomics, and there are enough threads to hide the
// latency.
#include <algorithm>

#include "farheap/device.cuh"
#include "gpu.hpp"
#include "search.hpp"

namespace {

constexpr std::uint32_t kThreads = 64;
constexpr std::uint32_t kMostBlocks = 1024;

// Each block takes one vertex of the frontier, and its threads share that vertex's edges. If the job fails,
// every fetch returns zero. Zero is a valid index in the queue, so the kernel stays in bounds.
__global__ void expand(farheap::Device fabric, Search search, Frontier frontier) {
  for (std::uint64_t place = frontier.begin + blockIdx.x; place < frontier.end; place += gridDim.x) {
    const std::uint32_t index = search.index_of(search.queue[place]);
    const std::uint64_t end = search.starts[index + 1];
    for (std::uint64_t edge = search.starts[index] + threadIdx.x; edge < end; edge += blockDim.x) {
      const Vertex vertex = search.neighbours[edge];
      const std::uint32_t bit = 1U << vertex % 32;
      if ((atomicOr(&search.tried[vertex / 32], bit) & bit) != 0) continue;
      const int owner = search.owner_of(vertex);
      if (fabric.fetch(search.claim(vertex, frontier.next_mark), owner) != kUnseen) continue;
      if (!fabric.apply(search.enqueue(vertex, fabric.fetch(search.take_place(), owner)), owner)) return;
    }
  }
}

}  // namespace

void expand_on_gpu(const farheap::Job& job, const Search& search, const Frontier& frontier) {
  const std::uint32_t blocks = std::min(frontier.end - frontier.begin, kMostBlocks);
  if (blocks > 0) expand<<<blocks, kThreads>>>(job.device(), search, frontier);
  finish_kernels(job);
}
