// How long a job may keep its worker. While several jobs are using a worker, each gets a short slice in every
// round, so that none delays the others.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "common/units.hpp"

namespace farheap::daemon {

/// The time that one job has in one round of its worker.
class TimeSlice {
 public:
  static constexpr Duration kLength = std::chrono::microseconds(50);
  /// The driver reads or writes about this many places of a GPU in `kLength`.
  static constexpr std::size_t kFewGpuWords = 16;

  /// A slice that never ends, for a job that has the worker to itself. It never reads the clock.
  TimeSlice() = default;
  /// A slice that ends `kLength` from now.
  static TimeSlice shared() { return TimeSlice(Clock::now() + kLength); }

  bool is_shared() const { return end_.has_value(); }
  bool is_over() const { return end_ && Clock::now() >= *end_; }

  /// Like `is_over`, but reads the clock only at every eighth step. It suits a loop whose steps are mostly
  /// quicker than the clock, but may each call the GPU's driver.
  bool is_over_after(std::size_t steps) const { return steps % 8 == 0 && steps > 0 && is_over(); }

 private:
  explicit TimeSlice(Clock::time_point end) : end_(end) {}

  std::optional<Clock::time_point> end_;
};

}  // namespace farheap::daemon
