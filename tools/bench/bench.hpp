// The measurements of farheap-bench. Every rank runs each measurement, and rank 0 takes the time and reports
// it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "farheap/farheap.hpp"
#include "tools/bench/report.hpp"

namespace farheap::bench {

/// What a measurement runs on: a kind of memory, and the rank at the other end.
struct Setup {
  Job& job;
  Report& report;
  Memory memory;
  int peer;
  double seconds;  ///< The time to spend on each result.

  /// Returns a row for this memory and path, with no results in it.
  Row row(const std::string& operation, const std::string& caller, std::uint64_t bytes) const {
    return {operation, caller, memory == Memory::gpu ? "gpu" : "host",
            job.path_to(peer) == Path::direct ? "direct" : "proxied", bytes};
  }
  /// Whether this is rank 0, which measures.
  bool is_root() const { return job.rank() == 0; }
};

using Sizes = std::vector<std::uint64_t>;

/// Returns the median time of `sample`. After one call to warm up, it calls `sample` for `seconds`, and at
/// least 5 times.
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

/// A signal of this amount ends a round-trip test.
inline constexpr std::uint64_t kStopSignal = std::uint64_t{1} << 62U;

/// Measures the latency and the rate of puts and gets by a host thread.
void measure_host_transfers(const Setup& setup, const Sizes& sizes);
/// Measures round trips. A host thread puts with a signal, and the peer signals back: from a host thread, or
/// from a kernel if the memory is on the GPU.
void measure_round_trips(const Setup& setup, const Sizes& sizes);
/// Measures the latency of one job's gets, both alone and while another job's puts saturate the same daemons
/// and link.
void measure_beside_floods(const Setup& setup, const Sizes& sizes);

// The functions below exist only in a build with the CUDA Toolkit.

/// Gives the rank a GPU and returns the GPU's name, or an empty string if there is none.
std::string choose_gpu(const Job& job);
/// Measures the latency and the rate of puts and gets by the threads of a kernel.
void measure_kernel_transfers(const Setup& setup, const Sizes& sizes);
/// Measures the bandwidth of large puts by whole thread blocks.
void measure_block_puts(const Setup& setup);
/// Measures the round trip of a signal between two kernels.
void measure_kernel_round_trip(const Setup& setup);
/// Answers each signal on `ping` with a signal on rank 0's `pong`, until `kStopSignal` arrives.
void answer_from_kernel(const Job& job, DeviceCounter ping, DeviceCounter pong);

}  // namespace farheap::bench
