// The plain values that the host hands to kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "farheap/farheap.h"
#include "farheap/impl/commands.hpp"

namespace farheap {

/// Becomes a `farheap::Device` in a kernel's parameter list.
using DeviceHandle = farheap_device;

/// Names a counter without owning it, in kernels and on the host.
class DeviceCounter {
 public:
  DeviceCounter() = default;
  FARHEAP_ANYWHERE explicit DeviceCounter(farheap_counter* counter) : counter_(counter) {}

  FARHEAP_ANYWHERE DeviceCounter operator[](std::size_t index) const {
    return DeviceCounter(counter_ + index);
  }
  FARHEAP_ANYWHERE farheap_counter* get() const { return counter_; }

 private:
  farheap_counter* counter_ = nullptr;
};

namespace impl {

static_assert(FARHEAP_LAYOUT == kLayoutVersion);

/// A count that overflows becomes a size that no heap holds, and is refused as such.
template <class T>
FARHEAP_ANYWHERE constexpr std::size_t bytes_of(std::size_t count) {
  static_assert(std::is_trivially_copyable_v<T>, "farheap copies bytes");
  return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
}

}  // namespace impl
}  // namespace farheap
