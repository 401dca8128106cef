// Host operations that are under way.
#pragma once

#include <memory>
#include <utility>

#include "farheap/error.hpp"

namespace farheap {

/// Stands for an operation and all that host threads started before it. Dropping it cancels nothing.
/// It must not outlive its job.
class Request {
 public:
  bool test() const { return wait(std::chrono::nanoseconds::zero()); }
  void wait() const { impl::check(farheap_request_wait(job_, request_, FARHEAP_FOREVER)); }
  bool wait(std::chrono::nanoseconds timeout) const {
    return impl::in_time(farheap_request_wait(job_, request_, impl::nanoseconds_of(timeout)));
  }
  /// A new descriptor, for the caller to close, that becomes readable when `wait` would not block.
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
