// The time for which the event loop has been able to listen. Whoever judges another's silence uses it, so
// that a daemon which was suspended together with its peers and its ranks does not blame them when it wakes.
#pragma once

#include <algorithm>

#include "common/units.hpp"

namespace farheap::daemon {

/// Only the event loop's thread may use it.
class RunningClock {
 public:
  /// Its own type, so that it cannot be compared with a time of `Clock`.
  using TimePoint = std::chrono::time_point<RunningClock, Duration>;

  /// The loop reads the clock at least once in `period`. Of a longer gap between two readings, no more than
  /// twice that counts.
  static void expect_reads_every(Duration period) {
    now();
    longest_step_ = 2 * period;
  }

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
