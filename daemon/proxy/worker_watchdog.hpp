// Notices a worker that has stopped making rounds, which happens when a driver or a transport blocks its
// thread.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/proxy/worker.hpp"

namespace farheap::daemon {

/// Watches one worker from another thread.
class WorkerWatchdog {
 public:
  /// A healthy worker makes several rounds within `limit`, even when it is idle.
  WorkerWatchdog(const Worker& worker, Duration limit) : worker_(worker), limit_(limit) {}

  /// Looks at the worker again. Call this several times within the limit.
  void tick() {
    const std::uint64_t rounds = worker_.rounds();
    if (rounds != rounds_) last_round_ = RunningClock::now();
    rounds_ = rounds;
    is_stuck_ = RunningClock::now() - last_round_ > limit_;
  }
  /// Whether the worker had made no round for longer than the limit at the last `tick`.
  bool is_stuck() const { return is_stuck_; }
  const Worker& worker() const { return worker_; }

 private:
  const Worker& worker_;
  Duration limit_;
  std::uint64_t rounds_ = 0;
  RunningClock::TimePoint last_round_ = RunningClock::now();
  bool is_stuck_ = false;
};

}  // namespace farheap::daemon
