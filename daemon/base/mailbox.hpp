// The task queue through which the daemon's threads communicate. Each thread has one, and any thread may post
// to it.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap::daemon {

using Task = std::function<void()>;

/// A queue of tasks with many producers and one consumer. An eventfd wakes the consumer.
class Mailbox {
 public:
  /// Appends a task. Any thread may call it.
  void post(Task task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() > 1) return;
    waiting_.store(true, std::memory_order_relaxed);  // only a hint: the mutex orders the tasks
    eventfd_write(event_.get(), 1);
  }

  /// Runs the posted tasks in order, and returns whether there were any. It takes no lock if there are none.
  bool run() {
    if (!waiting_.load(std::memory_order_relaxed)) return false;
    for (Task& task : take()) {
      task();
      task = nullptr;  // releases what it captured before the next task runs
    }
    return true;
  }

  /// Removes and returns the posted tasks without running them.
  std::vector<Task> take() {
    const std::scoped_lock lock(mutex_);
    waiting_.store(false, std::memory_order_relaxed);
    eventfd_t count = 0;
    eventfd_read(event_.get(), &count);
    return std::exchange(tasks_, {});
  }

  /// Returns a descriptor that is readable while tasks are waiting.
  int descriptor() const { return event_.get(); }

 private:
  Descriptor event_ =
      Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an event descriptor");
  std::atomic<bool> waiting_ = false;
  std::mutex mutex_;
  std::vector<Task> tasks_;
};

}  // namespace farheap::daemon
