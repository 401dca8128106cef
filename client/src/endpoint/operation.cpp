#include "client/src/endpoint/operation.hpp"

#include <fcntl.h>

namespace farheap::client {

bool Operation::wait(std::uint64_t timeout_ns, const Hooks& hooks) {
  std::uint64_t checked_ns = 0;
  for (HostCaller::Pacer pacer; !poll(); pacer.pause()) {
    if (pacer.elapsed_ns() >= timeout_ns) {
      note_abandoned_wait();
      return false;
    }
    if (Duration(pacer.elapsed_ns() - checked_ns) < Hooks::kPeriod) continue;
    checked_ns = pacer.elapsed_ns();
    try {
      hooks.check_interrupt();
    } catch (const Failure&) {
      note_abandoned_wait();
      throw;
    }
  }
  return true;
}

/// Commands that have completed have succeeded, even if the session has failed since.
bool SessionOp::poll() {
  const bool has_failed = session_->has_failed();
  if (session_->has_completed(end_)) return true;
  if (has_failed) throw session_->failure();
  return false;
}

void AsyncOp::finish(const std::optional<Failure>& failure) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_finished_, true)) return;
  failure_ = failure;
  if (event_) eventfd_write(event_.get(), 1);
}

bool AsyncOp::is_finished() const {
  const std::scoped_lock lock(mutex_);
  return is_finished_;
}

bool AsyncOp::poll() {
  if (!is_finished()) return false;
  if (failure_) throw Failure(*failure_);
  return true;
}

int AsyncOp::descriptor() {
  constexpr std::string_view kAction = "create an operation's descriptor";
  const std::scoped_lock lock(mutex_);
  if (!event_)
    event_ = Descriptor::checked(eventfd(is_finished_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK), kAction);
  return Descriptor::checked(fcntl(event_.get(), F_DUPFD_CLOEXEC, 0), kAction).release();
}

}  // namespace farheap::client
