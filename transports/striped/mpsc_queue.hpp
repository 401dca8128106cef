// A queue from any number of threads to one consumer. The consumer polls it, and a producer makes a system
// call only if the consumer has gone to sleep.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

/// The queue has no limit, and keeps the order in which items were put.
template <class Item>
class MpscQueue {
 public:
  /// Appends an item, and wakes the consumer if it is asleep.
  void put(Item item) {
    std::unique_lock lock(mutex_);
    items_.push_back(std::move(item));
    size_.store(items_.size(), std::memory_order_relaxed);
    if (!is_awaited_) return;
    is_awaited_ = false;
    lock.unlock();  // Otherwise the consumer would wake only to wait for the lock.
    eventfd_write(event_.get(), 1);
  }

  /// This is only a hint, because it does not take the lock.
  std::size_t size() const { return size_.load(std::memory_order_relaxed); }

  /// Moves all items to the end of `taken`, and returns whether there were any.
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
