/// @file
/// The plain values that the host passes to kernels.
#pragma once

#include "farheap/farheap.h"
#include "farheap/impl/commands.hpp"

namespace farheap {

/// A job's handle for kernels. It converts to `farheap::Device` in a kernel's parameter list.
using DeviceHandle = farheap_device;
/// A team's handle for kernels. It converts to `farheap::DeviceTeam` in a kernel's parameter list.
using DeviceTeamHandle = farheap_device_team;
/// The handle of registered memory. It is plain bytes, so you can send it to other ranks in any way.
using Remote = farheap_remote;
/// One put or get of a batch. `transfer` makes one.
using Transfer = farheap_transfer;
/// Transfers of equal length at regular distances. `strided` describes them.
using Strided = farheap_strided;

/// Refers to a counter without owning it. It works in kernels and on the host.
class DeviceCounter {
 public:
  /// Refers to no counter.
  DeviceCounter() = default;
  /// Refers to `counter`, which is in an allocation.
  FARHEAP_ANYWHERE explicit DeviceCounter(farheap_counter* counter) : counter_(counter) {}

  /// Returns the counter that is `index` places after this one.
  FARHEAP_ANYWHERE DeviceCounter operator[](std::size_t index) const {
    return DeviceCounter(counter_ + index);
  }
  /// Returns the pointer for the C interface.
  FARHEAP_ANYWHERE farheap_counter* get() const { return counter_; }

 private:
  farheap_counter* counter_ = nullptr;
};

namespace impl {

static_assert(FARHEAP_LAYOUT == 7 && kLayoutVersion == 2,
              "a new layout of the ring is a new one for kernels too");

/// Returns the size of `count` elements. If that overflows, it returns a size that no heap holds, which the
/// operation then rejects.
template <class T>
FARHEAP_ANYWHERE constexpr std::size_t bytes_of(std::size_t count) {
  static_assert(std::is_trivially_copyable_v<T>, "farheap copies bytes");
  constexpr std::size_t kMost = ~std::size_t{0};
  return count > kMost / sizeof(T) ? kMost : count * sizeof(T);
}

}  // namespace impl

/// Describes a put or a get of `count` elements.
template <class T>
FARHEAP_ANYWHERE Transfer transfer(T* to, const T* from, std::size_t count, int rank) {
  return {to, from, impl::bytes_of<T>(count), rank};
}

/// Describes `rows` transfers of `count` elements each. The strides are in elements, from the start of one
/// row to the start of the next.
template <class T>
FARHEAP_ANYWHERE Strided strided(T* to, std::ptrdiff_t to_stride, const T* from, std::ptrdiff_t from_stride,
                                 std::size_t count, std::size_t rows, int rank) {
  constexpr auto kSize = static_cast<std::ptrdiff_t>(sizeof(T));
  return {transfer(to, from, count, rank), rows, to_stride * kSize, from_stride * kSize};
}

}  // namespace farheap
