/// @file
/// Named regions and exports inside kernels. Groups are as in device.cuh, and offsets are in bytes. If a call
/// returns false, the kernel should return, and the host can learn the reason from `Region::check`.
#pragma once

#include "farheap/device.cuh"
#include "farheap/endpoint.h"

namespace farheap {

/// A region inside a kernel. Declare a kernel parameter of this type, and pass it the result of
/// `Region::device`.
class DeviceRegion {
 public:
  /// Makes an object that must be assigned before it is used.
  DeviceRegion() = default;
  /// Wraps a handle from the host.
  __host__ __device__ DeviceRegion(farheap_device_region handle) : handle_(handle) {}

  /// Returns the size of the region.
  __host__ __device__ std::size_t bytes() const { return handle_.bytes; }
  /// Returns the memory for plain loads and stores, or null if kernels of this process cannot address it.
  template <class T>
  __host__ __device__ T* data() const {
    return static_cast<T*>(handle_.data);
  }

  /// Copies `count` elements into the region. When it returns, `from` can be reused. The data has arrived by
  /// the next quiet.
  template <class Group, class T>
  __device__ bool put(Group group, std::size_t offset, const T* from, std::size_t count) const {
    return device().put(group, at<T>(offset), from, count, kRegion);
  }
  /// Copies `count` elements out of the region. When it returns, `to` holds the data.
  template <class Group, class T>
  __device__ bool get(Group group, T* to, std::size_t offset, std::size_t count) const {
    return device().get(group, to, at<const T>(offset), count, kRegion);
  }
  /// Does a put, and then adds `amount` to an export's counter. The signal never arrives before the data.
  template <class Group, class T>
  __device__ bool put_signal(Group group, std::size_t offset, const T* from, std::size_t count,
                             std::uint64_t amount = 1) const {
    return device().put_signal(group, at<T>(offset), from, count, DeviceCounter(handle_.far_counter), kRegion,
                               amount);
  }
  /// Applies an atomic to the word at `offset`, and stores the word's previous value in `*old`. One thread
  /// calls it.
  template <class Word>
  __device__ bool fetch(Word* old, std::size_t offset, farheap_atomic op, impl::Exactly<Word> value = {},
                        impl::Exactly<Word> expected = {}) const {
    return device().fetch(old, Update<Word>(op, at<Word>(offset), value, expected), kRegion);
  }
  /// Waits until the counter of this process's own export is at least `at_least`. It also returns false if
  /// `timeout_ns` passes first.
  template <class Group>
  __device__ bool wait(Group group, std::uint64_t at_least,
                       std::uint64_t timeout_ns = FARHEAP_FOREVER) const {
    if (handle_.own_counter == nullptr)
      return device().signal(group, DeviceCounter(), kRegion);  // fails the job
    return device().wait(group, DeviceCounter(handle_.own_counter), at_least, timeout_ns);
  }

  /// Guarantees that the group's earlier puts and signals to the region take effect before its later ones.
  template <class Group>
  __device__ bool fence(Group group) const {
    return device().fence(group);
  }
  /// Waits until the group's earlier operations on the region have taken effect.
  template <class Group>
  __device__ bool quiet(Group group) const {
    return device().quiet(group);
  }

 private:
  /// The operations treat the region as the heap of rank 1 in a job of two ranks.
  static constexpr int kRegion = 1;

  __device__ Device device() const { return handle_.device; }
  /// Returns the address that stands for `offset`. Beyond the region it is null, which the operation rejects.
  template <class T>
  __device__ T* at(std::size_t offset) const {
    return offset <= handle_.bytes ? reinterpret_cast<T*>(handle_.far_data + offset) : nullptr;
  }

  farheap_device_region handle_;
};

}  // namespace farheap
