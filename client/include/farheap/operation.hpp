/// @file
/// The asynchronous operations of endpoints and regions.
#pragma once

#include <memory>

#include "farheap/endpoint.h"
#include "farheap/error.hpp"

namespace farheap {

/// A received message.
using Message = farheap_message;

/// A batch of transfers, a send, a receive, or a wait for a counter. Destroying it cancels the operation, and
/// waits until the operation does not use its memory any more.
class [[nodiscard]] Operation {
 public:
  /// Takes ownership of a handle from the C interface.
  explicit Operation(farheap_operation* handle) : operation_(handle, farheap_operation_close) {}

  /// Waits for the operation to end. It throws if the operation has failed or was cancelled.
  void wait() const { impl::check(farheap_operation_wait(handle(), FARHEAP_FOREVER)); }
  /// Like `wait`, but it returns false if `timeout` passes first.
  bool wait(std::chrono::nanoseconds timeout) const {
    return impl::in_time(farheap_operation_wait(handle(), impl::nanoseconds_of(timeout)));
  }
  /// Like `wait`, but it returns false at once if the operation has not ended.
  bool test() const { return wait(std::chrono::nanoseconds::zero()); }

  /// Waits for a receive, and returns its message. The message's pointers are valid as long as this object.
  Message message() const {
    wait();
    if (const Message* received = farheap_operation_message(handle())) return *received;
    throw Error(FARHEAP_INVALID_ARGUMENT, "only a receive has a message");
  }
  /// Cancels the operation, if `farheap_operation_cancel` allows that.
  void cancel() const noexcept { farheap_operation_cancel(handle()); }
  /// Returns a new file descriptor that becomes readable when `wait` would not block. The caller must close
  /// it.
  int descriptor() const {
    int descriptor = -1;
    impl::check(farheap_operation_descriptor(handle(), &descriptor));
    return descriptor;
  }

  /// Returns the handle for the C interface. This object still owns it.
  farheap_operation* handle() const noexcept { return operation_.get(); }

 private:
  std::unique_ptr<farheap_operation, void (*)(farheap_operation*)> operation_;
};

namespace impl {

/// Calls a C function that returns a handle through its last argument, and wraps the handle in an `Owner`.
template <class Owner, class Handle, class... Arguments, class Make>
Owner made_by(Make make, Arguments... arguments) {
  Handle* handle = nullptr;
  check(make(arguments..., &handle));
  return Owner(handle);
}

/// Like `made_by`, for a C function that starts an operation.
template <class Start, class... Arguments>
Operation started_by(Start start, Arguments... arguments) {
  return made_by<Operation, farheap_operation>(start, arguments...);
}

}  // namespace impl
}  // namespace farheap
