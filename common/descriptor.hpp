// The owner of a file descriptor.
#pragma once

#include <unistd.h>

#include <string_view>
#include <utility>

#include "common/failure.hpp"

namespace farheap {

/// Closes its descriptor when it is destroyed. It is empty if the number is negative.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  /// Owns the result of a system call, or throws "cannot `action`: ..." if the call failed.
  static Descriptor checked(int number, std::string_view action) {
    if (number < 0) throw_errno(action);
    return Descriptor(number);
  }

  int get() const { return number_; }
  /// Gives up ownership, so the caller must close the descriptor.
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

}  // namespace farheap
