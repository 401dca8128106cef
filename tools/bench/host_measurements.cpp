// What host threads achieve.
#include <cstring>

#include "common/units.hpp"
#include "tools/bench/bench.hpp"

namespace farheap::bench {
namespace {

/// How many operations are under way together when throughput is measured.
std::uint64_t window_for(std::uint64_t bytes, Memory memory) {
  return std::clamp<std::uint64_t>(32 * kMiB / bytes, 1, memory == Memory::host ? 16384 : 1024);
}

void answer_from_host(const Job& job, DeviceCounter ping, DeviceCounter pong) {
  for (std::uint64_t round = 1;; ++round) {
    job.wait(ping, round);
    if (job.read(ping) >= kStopSignal) return;
    job.signal(pong, 0);
  }
}

}  // namespace

void measure_host_transfers(const Setup& setup, const Sizes& sizes) {
  Job& job = setup.job;
  for (const std::uint64_t bytes : sizes) {
    const std::uint64_t window = window_for(bytes, setup.memory);
    const auto remote = job.allocate<char>(window * bytes, setup.memory);
    const auto local = job.allocate<char>(window * bytes, setup.memory);
    const auto rate_of = [&](auto transfer) {
      return static_cast<double>(window) / median_seconds(setup.seconds, [&] {
               for (std::uint64_t at = 0; at < window * bytes; at += bytes) transfer(at);
               job.quiet();
             });
    };
    if (setup.is_root()) {
      Row put = setup.row("put", "host", bytes);
      Row get = setup.row("get", "host", bytes);
      if (setup.memory == Memory::host) {
        put.copy_per_second = get.copy_per_second =
            rate_of([&](std::uint64_t at) { std::memcpy(&remote[at], &local[at], bytes); });
      }
      put.latency_seconds = median_seconds(setup.seconds, [&] {
        job.put(remote.data(), local.data(), bytes, setup.peer);
        job.quiet();
      });
      put.per_second =
          rate_of([&](std::uint64_t at) { job.put_nbi(&remote[at], &local[at], bytes, setup.peer); });
      get.latency_seconds =
          median_seconds(setup.seconds, [&] { job.get(local.data(), remote.data(), bytes, setup.peer); });
      get.per_second =
          rate_of([&](std::uint64_t at) { job.get_nbi(&local[at], &remote[at], bytes, setup.peer); });
      setup.report.add(put);
      setup.report.add(get);
    }
    job.barrier();
  }
}

void measure_round_trips(const Setup& setup, const Sizes& sizes) {
  Job& job = setup.job;
  for (const std::uint64_t bytes : sizes) {
    const auto source = job.allocate<char>(bytes, Memory::host);
    const auto target = job.allocate<char>(bytes, setup.memory);
    const Counter ping = job.counter(setup.memory);
    const Counter pong = job.counter(Memory::host);
    if (setup.is_root()) {
      Row row =
          setup.row("round-trip", setup.memory == Memory::gpu ? "host to kernel" : "host to host", bytes);
      std::uint64_t rounds = 0;
      row.latency_seconds = median_seconds(setup.seconds, [&] {
        job.put_signal(target.data(), source.data(), bytes, ping, setup.peer);
        job.wait(pong, ++rounds);
      });
      job.signal(ping, setup.peer, kStopSignal);
      setup.report.add(row);
    } else if (job.rank() == setup.peer && setup.memory == Memory::host) {
      answer_from_host(job, ping, pong);
    } else if (job.rank() == setup.peer) {
#ifdef FARHEAP_KERNELS
      answer_from_kernel(job, ping, pong);
#endif
    }
    job.barrier();
  }
}

}  // namespace farheap::bench
