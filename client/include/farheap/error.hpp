// How the C++ interface reports a failure.
#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "farheap/farheap.h"

namespace farheap {

class Error : public std::runtime_error {
 public:
  Error(farheap_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  farheap_status status() const noexcept { return status_; }

 private:
  farheap_status status_;
};

namespace impl {

inline void check(farheap_status status) {
  if (status != FARHEAP_OK) throw Error(status, farheap_last_error());
}

inline bool in_time(farheap_status status) {
  if (status != FARHEAP_TIMED_OUT) check(status);
  return status == FARHEAP_OK;
}

inline std::uint64_t nanoseconds_of(std::chrono::nanoseconds time) {
  return time.count() > 0 ? static_cast<std::uint64_t>(time.count()) : 0;
}

}  // namespace impl
}  // namespace farheap
