/// @file
/// Waits for the non-blocking operations of host threads.
#pragma once

#include <memory>
#include <utility>

#include "farheap/error.hpp"

namespace farheap {

/// Stands for one operation, and for all that host threads started before it. Destroying a request cancels
/// nothing. It must not outlive its job.
class Request {
 public:
  /// Returns whether the operations have taken effect, without waiting.
  bool test() const { return wait(std::chrono::nanoseconds::zero()); }
  /// Waits until the operations have taken effect.
  void wait() const { impl::check(farheap_request_wait(job_, request_, FARHEAP_FOREVER)); }
  /// Like `wait`, but it returns false if `timeout` passes first.
  bool wait(std::chrono::nanoseconds timeout) const {
    return impl::in_time(farheap_request_wait(job_, request_, impl::nanoseconds_of(timeout)));
  }
  /// Returns a new file descriptor that becomes readable when `wait` would not block. The caller must close
  /// it. If the operations include copies of mapped GPU memory, the call first waits for those.
  int descriptor() const {
    int descriptor = -1;
    impl::check(farheap_request_descriptor(job_, request_, &descriptor));
    return descriptor;
  }

 private:
  friend class Job;
  explicit Request(const std::shared_ptr<farheap_job>& job) : job_(job.get()) {
    impl::check(farheap_request_so_far(job_, &request_));
  }

  farheap_job* job_;
  farheap_request request_ = 0;
};

}  // namespace farheap
