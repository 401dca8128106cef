// A thread for slow calls, such as CUDA driver calls, zeroing and unmapping. It keeps them off the event loop
// and the workers.
#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <thread>

#include "daemon/base/event_loop.hpp"

namespace farheap::daemon {

/// Receives the result of asynchronous work: a failure, or nothing if the work succeeded.
using Done = std::function<void(const std::optional<Failure>&)>;

/// Runs tasks one at a time, in the order in which they were submitted.
class SetupThread {
 public:
  explicit SetupThread(EventLoop& loop) : loop_(loop), thread_([this] { run(); }) {}
  ~SetupThread() { stop(); }

  /// Finishes all work and joins the thread. Work that is submitted afterwards runs in the next call to
  /// `stop`, on the caller's thread.
  void stop() {
    mailbox_.post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
    while (mailbox_.run()) continue;
  }

  /// Runs `work` on this thread, and then `done` on the event loop with any `Failure` that `work` threw.
  void submit(Task work, Done done) {
    mailbox_.post([this, work = std::move(work), done = std::move(done)]() mutable {
      std::optional<Failure> failure;
      try {
        work();
      } catch (const Failure& thrown) {
        failure = thrown;
      }
      loop_.post([done = std::move(done), failure] { done(failure); });
    });
  }

  /// Returns a shared pointer whose object is destroyed on this thread, whichever thread drops the last
  /// reference. `reservation` is held until the object has been destroyed.
  template <class Object>
  std::shared_ptr<Object> keep(std::unique_ptr<Object> object, std::shared_ptr<void> reservation = {}) {
    return {object.release(), [this, reservation](Object* last) mutable {
              mailbox_.post([last, held = std::move(reservation)] { delete last; });
            }};
  }

 private:
  void run() {
    while (!stopping_) {
      pollfd tasks{.fd = mailbox_.descriptor(), .events = POLLIN};
      poll(&tasks, 1, -1);
      mailbox_.run();
    }
  }

  EventLoop& loop_;
  Mailbox mailbox_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace farheap::daemon
