// How long a job may keep its worker. While several jobs are using a worker, each gets a short slice in every
// round, so that none delays the others.
#pragma once

#include <chrono>
#include <cstddef>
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

}  // namespace farheap::daemon
