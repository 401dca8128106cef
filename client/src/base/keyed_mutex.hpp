// A mutex for each number, which exists only while it is held.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <set>

namespace farheap::client {

/// Lets only one thread at a time hold each key.
class KeyedMutex {
 public:
  /// Waits until `key` is free, and holds it for the lock's lifetime.
  class Lock {
   public:
    Lock(KeyedMutex& owner, std::uint64_t key) : owner_(owner), key_(key) {
      std::unique_lock lock(owner_.mutex_);
      owner_.released_.wait(lock, [&] { return !owner_.held_.contains(key_); });
      owner_.held_.insert(key_);
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.held_.erase(key_);
      owner_.released_.notify_all();
    }

   private:
    KeyedMutex& owner_;
    std::uint64_t key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::uint64_t> held_;
};

}  // namespace farheap::client
