// A clock that advances only while the event loop runs. Timeouts on peers and clients use it, so that a
// daemon which was suspended together with its peers and ranks does not declare them dead when it wakes.
#pragma once

#include <algorithm>

#include "common/units.hpp"

namespace farheap::daemon {

/// Each thread has its own time, so only the event loop's thread may use this clock.
class RunningClock {
 public:
  /// This is a distinct type, so that it cannot be compared with a time of `Clock` by mistake.
  using TimePoint = std::chrono::time_point<RunningClock, Duration>;

  /// Declares that the loop reads the clock at least once in `period`. A longer gap between two reads then
  /// counts as at most twice the period.
  static void expect_reads_every(Duration period) {
    now();
    longest_step_ = 2 * period;
  }

  /// Returns the running time, which never goes backwards.
  static TimePoint now() {
    const Clock::time_point real_now = Clock::now();
    elapsed_ += std::min<Duration>(real_now - last_read_, longest_step_);
    last_read_ = real_now;
    return TimePoint(elapsed_);
  }

 private:
  static inline thread_local Duration longest_step_ = Duration::max();
  static inline thread_local Clock::time_point last_read_;
  static inline thread_local Duration elapsed_{};
};

}  // namespace farheap::daemon
