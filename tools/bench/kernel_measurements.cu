// What kernels achieve. Times include the launch, which the number of repeats makes small.
#include <stdexcept>

#include "farheap/device.cuh"
#include "tools/bench/bench.hpp"

namespace farheap::bench {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

struct Move {
  char* remote;
  char* local;
  std::uint64_t bytes;
  int peer;
  bool puts;
};

template <class Group>
__global__ void one_at_a_time(Device fabric, Move transfer, int repeats) {
  const auto [remote, local, bytes, peer, puts] = transfer;
  for (int i = 0; i < repeats; ++i) {
    const bool done = puts ? fabric.put(Group(), remote, local, bytes, peer) && fabric.quiet(Group())
                           : fabric.get(Group(), local, remote, bytes, peer);
    if (!done) return;
  }
}

/// The groups of the grid share `count` transfers. The host's quiet completes them.
template <class Group>
__global__ void many_at_once(Device fabric, Move transfer, std::uint64_t count) {
  const auto [remote, local, bytes, peer, puts] = transfer;
  const std::uint64_t groups = gridDim.x * blockDim.x / Group::lanes();
  for (std::uint64_t i = (blockIdx.x * blockDim.x + threadIdx.x) / Group::lanes(); i < count; i += groups) {
    const bool started = puts ? fabric.put_nbi(Group(), remote + i * bytes, local + i * bytes, bytes, peer)
                              : fabric.get_nbi(Group(), local + i * bytes, remote + i * bytes, bytes, peer);
    if (!started) return;
  }
}

__global__ void block_put(Device fabric, char* to, const char* from, std::uint64_t share, int peer) {
  fabric.put(block, to + blockIdx.x * share, from + blockIdx.x * share, share, peer);
}

__global__ void answer(Device fabric, DeviceCounter ping, DeviceCounter pong) {
  for (std::uint64_t round = 1; fabric.wait(thread, ping, round) && fabric.read(ping) < kStopSignal;
       ++round) {
    fabric.signal(thread, pong, 0);
  }
}

__global__ void serve(Device fabric, DeviceCounter ping, DeviceCounter pong, int peer, std::uint64_t first,
                      std::uint64_t end) {
  for (std::uint64_t round = first; round < end; ++round) {
    if (!fabric.signal(thread, ping, peer) || !fabric.wait(thread, pong, round + 1)) return;
  }
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void finish(const Job& job) {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  job.quiet();
}

double copy_seconds(const Setup& setup, char* to, const char* from, std::uint64_t bytes) {
  return median_seconds(setup.seconds, [&] {
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    finish(setup.job);
  });
}

template <class Group>
void measure_transfer(const Setup& setup, const char* caller, Move transfer, std::uint64_t count) {
  const DeviceHandle fabric = setup.job.device();
  const int threads = std::is_same_v<Group, impl::Thread> ? 1 : 512;
  const int repeats = transfer.bytes < kMiB ? 200 : 10;
  Row row = setup.row(transfer.puts ? "put" : "get", caller, transfer.bytes);
  row.latency_seconds = median_seconds(setup.seconds,
                                       [&] {
                                         one_at_a_time<Group><<<1, threads>>>(fabric, transfer, repeats);
                                         finish(setup.job);
                                       }) /
                        repeats;
  row.per_second = count / median_seconds(setup.seconds, [&] {
                     many_at_once<Group><<<16, 512>>>(fabric, transfer, count);
                     finish(setup.job);
                   });
  row.copy_per_second = count / copy_seconds(setup, transfer.remote, transfer.local, count * transfer.bytes);
  setup.report.add(row);
}

}  // namespace

std::string choose_gpu(const Job& job) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return "";
  cudaDeviceProp properties{};
  check(cudaSetDevice(job.local_rank() % gpus));
  check(cudaGetDeviceProperties(&properties, job.local_rank() % gpus));
  return properties.name;
}

void measure_kernel_transfers(const Setup& setup, const Sizes& sizes) {
  for (const std::uint64_t bytes : sizes) {
    const std::uint64_t count = std::clamp<std::uint64_t>(64 * kMiB / bytes, 1, 32768);
    const auto remote = setup.job.allocate<char>(count * bytes, setup.memory);
    const auto local = setup.job.allocate<char>(count * bytes, Memory::gpu);
    for (const bool puts : {true, false}) {
      const Move transfer{remote.data(), local.data(), bytes, setup.peer, puts};
      if (setup.is_root() && bytes <= 64) measure_transfer<impl::Thread>(setup, "thread", transfer, count);
      if (setup.is_root() && bytes > 64) measure_transfer<impl::Block>(setup, "block", transfer, count);
    }
    setup.job.barrier();
  }
}

void measure_block_puts(const Setup& setup) {
  constexpr std::uint64_t kBytes = 256 * kMiB;
  struct Shape {
    int blocks, threads, skew;
  };
  const auto to = setup.job.allocate<char>(kBytes, Memory::gpu);
  const auto from = setup.job.allocate<char>(kBytes + 1, Memory::gpu);
  for (const Shape shape :
       {Shape{16, 1024, 0}, Shape{16, 128, 0}, Shape{128, 1024, 0}, Shape{128, 1024, 1}}) {
    if (!setup.is_root()) break;
    const std::string caller = std::to_string(shape.blocks) + "x" + std::to_string(shape.threads);
    Row row = setup.row("block-put", caller + (shape.skew != 0 ? " misaligned" : ""), kBytes);
    const DeviceHandle fabric = setup.job.device();
    row.per_second = 1 / median_seconds(setup.seconds, [&] {
                       block_put<<<shape.blocks, shape.threads>>>(fabric, to.data(), from.data() + shape.skew,
                                                                  kBytes / shape.blocks, setup.peer);
                       finish(setup.job);
                     });
    row.copy_per_second = 1 / copy_seconds(setup, to.data(), from.data(), kBytes);
    setup.report.add(row);
  }
  setup.job.barrier();
}

void answer_from_kernel(const Job& job, DeviceCounter ping, DeviceCounter pong) {
  answer<<<1, 1>>>(job.device(), ping, pong);
  finish(job);
}

void measure_kernel_round_trip(const Setup& setup) {
  Job& job = setup.job;
  const Counter ping = job.counter(Memory::gpu);
  const Counter pong = job.counter(Memory::gpu);
  if (job.rank() == setup.peer) answer_from_kernel(job, ping, pong);
  if (setup.is_root()) {
    std::uint64_t played = 0;
    const auto seconds_per_round = [&](double seconds, std::uint64_t rounds) {
      return median_seconds(seconds,
                            [&] {
                              serve<<<1, 1>>>(job.device(), ping, pong, setup.peer, played, played + rounds);
                              played += rounds;
                              finish(job);
                            }) /
             rounds;
    };
    // Ranks that share a GPU without MPS take turns on it, and then a round takes milliseconds.
    const bool is_slow = seconds_per_round(0, 2) > 500e-6;
    Row row = setup.row("round-trip", "kernel to kernel", 0);
    row.latency_seconds = seconds_per_round(setup.seconds, is_slow ? 10 : 1000);
    job.signal(ping, setup.peer, kStopSignal);
    setup.report.add(row);
  }
  job.barrier();
}

}  // namespace farheap::bench
