#include "client/src/collectives/call_thread.hpp"

#include <algorithm>

#include "client/src/base/process.hpp"

namespace farheap::client {

bool StartedCall::await(std::uint64_t timeout_ns, const Hooks& hooks) const {
  for (std::uint64_t left_ns = timeout_ns;; hooks.check_interrupt()) {
    const std::uint64_t slice_ns = std::min<std::uint64_t>(left_ns, Hooks::kPeriod.count());
    std::unique_lock lock(mutex_);
    if (has_ended_ ||
        (slice_ns > 0 && ended_.wait_for(lock, Duration(slice_ns), [this] { return has_ended_; })))
      return true;
    left_ns -= slice_ns;
    if (left_ns == 0) return false;
  }
}

void StartedCall::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

CallThread::~CallThread() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::shared_ptr<const StartedCall> CallThread::start(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = start_thread([this] { run(); });
  queue_.push_back(std::make_shared<StartedCall>(std::move(work)));
  ++unfinished_;
  changed_.notify_one();
  return queue_.back();
}

void CallThread::await_idle(const Hooks& hooks) {
  if (is_idle()) return;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const StartedCall> last = queue_.empty() ? nullptr : queue_.back();
  lock.unlock();
  if (last) last->await(FARHEAP_FOREVER, hooks);
}

void CallThread::run() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return is_stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::shared_ptr<StartedCall> call = queue_.front();
    lock.unlock();
    try {
      std::exchange(call->work_, nullptr)();
    } catch (...) {
      call->failure_ = std::current_exception();
    }
    lock.lock();
    queue_.pop_front();
    --unfinished_;
    const std::scoped_lock ending(call->mutex_);
    call->has_ended_ = true;
    call->ended_.notify_all();
  }
}

}  // namespace farheap::client
