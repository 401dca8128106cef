// The one way for a test to sleep. Programs that do not link the harness can include it too.
#pragma once

#include <chrono>
#include <thread>

namespace farheap::testing {

/// Sleeps where the passing of time is itself what is tested: it is the stimulus, such as how long a daemon
/// stays stopped, or the window in which something must not happen. A test that waits for something to
/// happen uses `eventually` instead, since no fixed time is long enough on a busy machine.
inline void let_time_pass(std::chrono::nanoseconds duration) { std::this_thread::sleep_for(duration); }

}  // namespace farheap::testing
