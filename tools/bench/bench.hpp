// What the measurements share. Every rank runs each one; rank 0 takes the time and reports.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "farheap/farheap.hpp"
#include "tools/bench/report.hpp"

namespace farheap::bench {

/// One kind of memory, and the rank at the other end.
struct Setup {
  Job& job;
  Report& report;
  Memory memory;
  int peer;
  double seconds;  ///< for each figure

  Row row(const std::string& operation, const std::string& caller, std::uint64_t bytes) const {
    return {operation, caller, memory == Memory::gpu ? "gpu" : "host",
            job.path_to(peer) == Path::direct ? "direct" : "proxied", bytes};
  }
  bool is_root() const { return job.rank() == 0; }
};

using Sizes = std::vector<std::uint64_t>;

/// The median time of `sample`, over as many calls as fit in `seconds`, and at least 5. A first call warms
/// up.
template <class Sample>
double median_seconds(double seconds, Sample sample) {
  using Seconds = std::chrono::duration<double>;
  sample();
  std::vector<double> times;
  for (double total = 0; total < seconds || times.size() < 5; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    sample();
    times.push_back(Seconds(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// A signal of this amount ends a game of ping-pong.
inline constexpr std::uint64_t kStopSignal = std::uint64_t{1} << 62U;

void measure_host_transfers(const Setup& setup, const Sizes& sizes);
/// A host thread puts with a signal, and a host thread or, for GPU memory, a kernel answers with a signal.
void measure_round_trips(const Setup& setup, const Sizes& sizes);
/// The latency of a quiet job's gets, alone and while another job's puts flood the same daemons and link.
void measure_beside_floods(const Setup& setup, const Sizes& sizes);

// These need the CUDA Toolkit.
/// Gives the rank a GPU and returns its name, or nothing if there is none.
std::string choose_gpu(const Job& job);
void measure_kernel_transfers(const Setup& setup, const Sizes& sizes);
void measure_block_puts(const Setup& setup);
void measure_kernel_round_trip(const Setup& setup);
/// Answers each signal on `ping` with one on rank 0's `pong`, until the game is over.
void answer_from_kernel(const Job& job, DeviceCounter ping, DeviceCounter pong);

}  // namespace farheap::bench
