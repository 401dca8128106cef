// A thread for slow calls (the driver's, zeroing, unmapping), which keeps them off the loop and the workers.
#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <thread>

#include "daemon/base/event_loop.hpp"

namespace farheap::daemon {

/// What became of work that ran elsewhere: nothing if it went well.
using Done = std::function<void(const std::optional<Failure>&)>;

class SetupThread {
 public:
  explicit SetupThread(EventLoop& loop) : loop_(loop), thread_([this] { run(); }) {}
  ~SetupThread() { stop(); }

  /// Finishes all work. Whatever is handed over later waits for the next call, and runs on its caller's
  /// thread.
  void stop() {
    mailbox_.post([this] { stopping_ = true; });
    if (thread_.joinable()) thread_.join();
    while (mailbox_.run()) continue;
  }

  /// Runs `work` on the thread, and then `done` on the loop.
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

  /// Shares `object` so that, whichever thread lets go of it last, it is destroyed on this one. `reservation`
  /// lasts until then.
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
