// Notices a worker that has stopped making rounds, as one does that a driver or a transport has blocked.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/proxy/worker.hpp"

namespace farheap::daemon {

class WorkerWatchdog {
 public:
  /// A worker that is well makes several rounds within `limit`, even when it is idle.
  WorkerWatchdog(const Worker& worker, Duration limit) : worker_(worker), limit_(limit) {}

  void tick() {
    const std::uint64_t rounds = worker_.rounds();
    if (rounds != rounds_) last_round_ = RunningClock::now();
    rounds_ = rounds;
    is_stuck_ = RunningClock::now() - last_round_ > limit_;
  }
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
