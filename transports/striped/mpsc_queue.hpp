// Hands items from any thread to one that polls for them, and wakes that only if it has gone to sleep.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

template <class Item>
class MpscQueue {
 public:
  void put(Item item) {
    std::unique_lock lock(mutex_);
    items_.push_back(std::move(item));
    size_.store(items_.size(), std::memory_order_relaxed);
    if (!is_awaited_) return;
    is_awaited_ = false;
    lock.unlock();  // or the sleeper would wake only to wait for it
    eventfd_write(event_.get(), 1);
  }

  /// Only a hint: the mutex orders the items.
  std::size_t size() const { return size_.load(std::memory_order_relaxed); }

  /// Appends the items to `taken`, and returns whether there were any.
  bool take(std::vector<Item>& taken) {
    if (size() == 0) return false;
    const std::scoped_lock lock(mutex_);
    for (Item& item : items_) taken.push_back(std::move(item));
    items_.clear();
    size_.store(0, std::memory_order_relaxed);
    return true;
  }

  /// Returns a descriptor that is readable once there are items.
  int prepare_to_sleep() {
    eventfd_t stale = 0;
    eventfd_read(event_.get(), &stale);
    const std::scoped_lock lock(mutex_);
    is_awaited_ = items_.empty();
    if (!is_awaited_) eventfd_write(event_.get(), 1);
    return event_.get();
  }

 private:
  Descriptor event_ =
      Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an event descriptor");
  std::atomic<std::size_t> size_ = 0;
  std::mutex mutex_;
  std::vector<Item> items_;
  bool is_awaited_ = false;
};

}  // namespace farheap
