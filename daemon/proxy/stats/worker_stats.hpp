// What a worker counts for the metrics, beyond each rank's `Traffic`: its frames, and how long operations
// take. For each operation this costs only a countdown and a comparison.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "common/units.hpp"
#include "daemon/proxy/stats/traffic.hpp"

namespace farheap::daemon {

/// What has crossed one NIC, or gone to and from one peer. The bytes are those of frames and of RMA.
template <class Count>
struct ByteCounts {
  Count sent_bytes{};
  Count received_bytes{};
  Count operations{};  ///< Those that this node's ranks have issued.

  template <class Other>
  void operator+=(const ByteCounts<Other>& more) {
    sent_bytes += more.sent_bytes;
    received_bytes += more.received_bytes;
    operations += more.operations;
  }
};

/// The upper bounds of all buckets but the last.
inline constexpr auto kLatencyBounds = [] {
  using namespace std::chrono_literals;
  return std::to_array<Duration>({2500ns, 5us,  10us, 25us, 50us,  100us, 250us, 500us, 1ms,    2500us,
                                  5ms,    10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s,    2500ms, 10s});
}();

/// A histogram of latencies over `kLatencyBounds`, with their sum.
template <class Count>
struct Latencies {
  std::array<Count, kLatencyBounds.size() + 1> buckets{};
  Count nanoseconds{};

  void add(Duration latency) {
    buckets[std::ranges::lower_bound(kLatencyBounds, latency) - kLatencyBounds.begin()] += 1;
    nanoseconds += latency.count();
  }
  template <class Other>
  void operator+=(const Latencies<Other>& more) {
    for (std::size_t i = 0; i < buckets.size(); ++i) buckets[i] += more.buckets[i];
    nanoseconds += more.nanoseconds;
  }
};

/// The counts of one worker, which outlast its jobs. Only the worker writes them.
struct WorkerStats {
  explicit WorkerStats(std::size_t rails) : nics(rails) {}

  std::vector<ByteCounts<Counter64>> nics;
  /// The first is for small operations, the second for bulk.
  std::array<Latencies<Counter64>, 2> latencies;
};

/// Where one worker counts one job's traffic. It is empty, and counts nothing, if the daemon serves no
/// metrics.
struct JobStats {
  std::shared_ptr<WorkerStats> worker;
  /// These are indexed by worker, and null for the workers of this node.
  std::vector<std::shared_ptr<ByteCounts<Counter64>>> peers;

  /// Adds traffic to the counts of its NIC and of its peer.
  void count(std::size_t rail, std::size_t worker_index, const ByteCounts<std::uint64_t>& flow) const {
    if (!worker) return;
    worker->nics[rail] += flow;
    if (peers[worker_index]) *peers[worker_index] += flow;
  }
};

/// Times a sample of a channel's operations, one at a time, from when they are submitted until they are
/// complete.
class LatencySampler {
 public:
  /// The sampler times nothing if `stats` is empty.
  LatencySampler(const JobStats& stats, bool times_bulk)
      : latencies_(stats.worker ? &stats.worker->latencies.at(times_bulk ? 1 : 0) : nullptr),
        gap_mask_(times_bulk ? 7 : 255),
        countdown_(stats.worker ? 1 : 0) {}

  /// Starts to time the operation if it is the next sample.
  void submit(std::uint64_t ticket) {
    if (--countdown_ != 0) [[likely]]
      return;
    ticket_ = ticket;
    started_ = Clock::now();
  }
  /// Notes that the operation's last record is in the frame with that sequence number.
  void finish(std::uint64_t ticket, std::uint64_t frame) {
    if (ticket == ticket_) [[unlikely]]
      frame_ = frame;
  }
  /// Notes that the frame is complete, and records the latency if the frame holds the sample.
  void retire(std::uint64_t frame) {
    if (frame != frame_) [[likely]]
      return;
    const Clock::time_point now = Clock::now();
    latencies_->add(now - started_);
    // A fixed gap could fall in step with a program's loop, and time the same operation in every lap.
    const std::uint64_t noise = ((now.time_since_epoch().count() + frame) * kScrambler) >> 32U;
    countdown_ = 1 + (noise & gap_mask_);
  }

 private:
  static constexpr std::uint64_t kScrambler = 0x9e3779b97f4a7c15;

  Latencies<Counter64>* latencies_;
  std::uint64_t gap_mask_;
  std::uint64_t countdown_;  // from 0 it wraps, and so never ends
  std::uint64_t ticket_ = UINT64_MAX;
  std::uint64_t frame_ = UINT64_MAX;
  Clock::time_point started_;
};

}  // namespace farheap::daemon
