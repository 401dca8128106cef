// Measures for how long nothing has needed the daemon, for the setting `idle_exit`.
#pragma once

#include "common/units.hpp"

namespace farheap::daemon {

class IdleTimer {
 public:
  /// Something needs the daemon at this moment.
  void restart() { last_needed_ = Clock::now(); }
  Duration idle_time() const { return Clock::now() - last_needed_; }

 private:
  Clock::time_point last_needed_ = Clock::now();
};

}  // namespace farheap::daemon
