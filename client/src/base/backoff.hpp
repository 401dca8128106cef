// Paces a wait for something that can only be polled, such as a file or a port.
#pragma once

#include <algorithm>
#include <thread>

#include "client/src/base/hooks.hpp"

namespace farheap::client {

/// Measures the time since it was made, and sleeps between polls until `limit` has passed.
class Backoff {
 public:
  Backoff(const Hooks& hooks, Duration limit) : hooks_(hooks), limit_(limit) {}

  Duration spent() const { return Clock::now() - start_; }
  bool is_over() const { return spent() >= limit_; }

  /// Sleeps for an eighth of the time spent so far, but from 2 ms to 500 ms. It returns false without
  /// sleeping once the limit has passed, and throws if the wait is interrupted.
  bool pause() const {
    using namespace std::chrono_literals;
    if (is_over()) return false;
    for (Duration rest = std::clamp<Duration>(spent() / 8, 2ms, 500ms); rest > 0ns; rest -= Hooks::kPeriod) {
      std::this_thread::sleep_for(std::min(rest, Hooks::kPeriod));
      hooks_.check_interrupt();
    }
    return true;
  }

 private:
  const Hooks& hooks_;
  Duration limit_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace farheap::client
