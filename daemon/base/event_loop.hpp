// The loop that owns all control state. Nothing that runs on it may block.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "common/units.hpp"
#include "daemon/base/mailbox.hpp"

namespace farheap::daemon {

class EventLoop {
 public:
  /// Calls a task while a descriptor is ready, for as long as the watch lives. The task may destroy the
  /// watch.
  class Watch {
   public:
    Watch(EventLoop& loop, int descriptor, Task on_ready);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// At first a watch waits for input. A hang-up is always reported.
    void wait_for(bool input, bool output);

   private:
    EventLoop& loop_;
    int descriptor_;
    std::uint64_t id_;
  };

  EventLoop();

  /// The one call that other threads may make.
  void post(Task task) { mailbox_.post(std::move(task)); }
  /// Runs until `stop`, and calls `tick` once every `period`. It can then run again.
  void run(Duration period, const Task& tick);
  void stop() { stopping_ = true; }
  /// After the loop has stopped, lets go of what the tasks that never ran hold.
  void discard_posts() { mailbox_.take(); }

 private:
  Descriptor epoll_;
  std::unordered_map<std::uint64_t, Task> handlers_;
  std::uint64_t last_id_ = 0;
  bool stopping_ = false;
  Mailbox mailbox_;
};

}  // namespace farheap::daemon
