/// @file
/// How the C++ interface reports a failure.
#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "farheap/farheap.h"

namespace farheap {

/// The exception that a failed call throws. `what()` says what happened and what to do about it.
class Error : public std::runtime_error {
 public:
  /// Makes an error with this status and message.
  Error(farheap_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  /// Returns the status of the C call that failed. Test this, and not the message, to tell errors apart.
  farheap_status status() const noexcept { return status_; }

 private:
  farheap_status status_;
};

namespace impl {

/// Throws unless `status` is FARHEAP_OK.
inline void check(farheap_status status) {
  if (status != FARHEAP_OK) throw Error(status, farheap_last_error());
}

/// Returns false for a timeout and true for success. It throws for any other status.
inline bool in_time(farheap_status status) {
  if (status != FARHEAP_TIMED_OUT) check(status);
  return status == FARHEAP_OK;
}

/// Converts a duration for the C interface. A negative duration becomes 0.
inline std::uint64_t nanoseconds_of(std::chrono::nanoseconds time) {
  return time.count() > 0 ? static_cast<std::uint64_t>(time.count()) : 0;
}

}  // namespace impl
}  // namespace farheap
