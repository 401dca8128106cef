// The daemon's event loop. Its thread owns all control state, so nothing that runs on it may block.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "common/units.hpp"
#include "daemon/base/mailbox.hpp"

namespace farheap::daemon {

/// Runs descriptor callbacks, posted tasks and a periodic tick on one thread.
class EventLoop {
 public:
  /// Calls a task whenever a descriptor is ready, until the watch is destroyed. The task may destroy the
  /// watch.
  class Watch {
   public:
    Watch(EventLoop& loop, int descriptor, Task on_ready);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Chooses the events to wait for. A new watch waits for input, and a hang-up is always reported.
    void wait_for(bool input, bool output);

   private:
    EventLoop& loop_;
    int descriptor_;
    std::uint64_t id_;
  };

  EventLoop();

  /// Queues `task` to run on the loop, after all tasks posted before it. This is the only method that other
  /// threads may call.
  void post(Task task) { mailbox_.post(std::move(task)); }
  /// Runs the loop until `stop` is called, and calls `tick` once every `period`. It may be called again
  /// afterwards.
  void run(Duration period, const Task& tick);
  /// Makes `run` return once the events that are already ready have been handled.
  void stop() { stopping_ = true; }
  /// Destroys the tasks that never ran, which releases what they captured. Call it after the loop has
  /// stopped.
  void discard_posts() { mailbox_.take(); }

 private:
  Descriptor epoll_;
  std::unordered_map<std::uint64_t, Task> handlers_;
  std::uint64_t last_id_ = 0;
  bool stopping_ = false;
  Mailbox mailbox_;
};

}  // namespace farheap::daemon
