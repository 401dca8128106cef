// Runs calls one after another on a thread of the library, for a program that does not wait for them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "client/src/base/hooks.hpp"

namespace farheap::client {

/// A call that a `CallThread` has been given. Any thread may use it.
class StartedCall {
 public:
  explicit StartedCall(std::function<void()> work) : work_(std::move(work)) {}

  /// Returns false if the timeout passes before the call has ended. It throws if the program interrupts the
  /// wait.
  bool await(std::uint64_t timeout_ns, const Hooks& hooks) const;
  /// Throws what the call has thrown. It must have ended.
  void throw_if_failed() const;

 private:
  friend class CallThread;

  std::function<void()> work_;
  std::exception_ptr failure_;
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  bool has_ended_ = false;
};

/// It starts its thread with the first call. Any thread may use it.
class CallThread {
 public:
  CallThread() = default;
  CallThread(const CallThread&) = delete;
  CallThread& operator=(const CallThread&) = delete;
  /// Waits for all calls.
  ~CallThread();

  std::shared_ptr<const StartedCall> start(std::function<void()> work);
  bool is_idle() const { return unfinished_ == 0; }
  /// Waits for the calls that have been started so far. It throws if the program interrupts the wait.
  void await_idle(const Hooks& hooks = {});

 private:
  void run();

  std::atomic<std::size_t> unfinished_ = 0;
  std::mutex mutex_;  // for the rest
  std::condition_variable changed_;
  std::deque<std::shared_ptr<StartedCall>> queue_;  // The first is running.
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace farheap::client
