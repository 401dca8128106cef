// How a worker that several jobs are using keeps one from delaying the others: each has a short turn in every
// round, and only so much in flight, since the jobs' frames queue on the same links.
#pragma once

#include <optional>

#include "common/units.hpp"

namespace farheap::daemon {

class TimeSlice {
 public:
  static constexpr Duration kLength = std::chrono::microseconds(50);
  /// As many as the driver reads or writes, one by one, in about that time.
  static constexpr std::size_t kFewGpuWords = 16;

  /// Of a job that has the worker to itself. It costs no look at the clock.
  TimeSlice() = default;
  static TimeSlice shared() { return TimeSlice(Clock::now() + kLength); }

  bool is_shared() const { return end_.has_value(); }
  bool is_over() const { return end_ && Clock::now() >= *end_; }

  /// For a loop whose steps are mostly quicker than the clock, but may each be a call of the GPU's driver.
  bool is_over_after(std::size_t steps) const { return steps % 8 == 0 && steps > 0 && is_over(); }

 private:
  explicit TimeSlice(Clock::time_point end) : end_(end) {}

  std::optional<Clock::time_point> end_;
};

/// What one job has in flight to one station. Its channels stand in line for room, so none starves another.
class InflightLimiter {
 public:
  static constexpr std::uint64_t kThrottledBytes = 512 * kKiB;
  /// A channel's place in the line, if it has one.
  using QueueTicket = std::optional<std::uint64_t>;

  /// Whether the channel may open a frame. If not, it must ask again until it may.
  bool try_admit(QueueTicket& ticket, bool is_throttled) {
    if (!ticket) ticket = issued_++;
    if (*ticket != admitted_ || (is_throttled && in_flight_ >= kThrottledBytes)) return false;
    ticket.reset();
    ++admitted_;
    return true;
  }
  void take(std::uint64_t bytes) { in_flight_ += bytes; }
  void give_back(std::uint64_t bytes) { in_flight_ -= bytes; }

 private:
  std::uint64_t in_flight_ = 0;
  std::uint64_t issued_ = 0;
  std::uint64_t admitted_ = 0;
};

}  // namespace farheap::daemon
