// A named region or an export inside kernels. Groups and results are as in device.cuh: false means that the
// kernel should return, and the host can ask `Region::check` why. Offsets are in bytes.
#pragma once

#include "farheap/device.cuh"
#include "farheap/endpoint.h"

namespace farheap {

class DeviceRegion {
 public:
  DeviceRegion() = default;
  __host__ __device__ DeviceRegion(farheap_device_region handle) : handle_(handle) {}

  __host__ __device__ std::size_t bytes() const { return handle_.bytes; }
  /// Null unless the region is mapped into this process.
  template <class T>
  __host__ __device__ T* data() const {
    return static_cast<T*>(handle_.data);
  }

  /// Returns when `from` can be reused. It has taken effect by the next quiet.
  template <class Group, class T>
  __device__ bool put(Group group, std::size_t offset, const T* from, std::size_t count) const {
    return device().put(group, at<T>(offset), from, count, kRegion);
  }
  template <class Group, class T>
  __device__ bool get(Group group, T* to, std::size_t offset, std::size_t count) const {
    return device().get(group, to, at<const T>(offset), count, kRegion);
  }
  /// A put that then adds `amount` to an export's counter.
  template <class Group, class T>
  __device__ bool put_signal(Group group, std::size_t offset, const T* from, std::size_t count,
                             std::uint64_t amount = 1) const {
    return device().put_signal(group, at<T>(offset), from, count, DeviceCounter(handle_.far_counter), kRegion,
                               amount);
  }
  /// One thread applies an atomic, and gets the word's value from before.
  template <class Word>
  __device__ bool fetch(Word* old, std::size_t offset, farheap_atomic op, impl::Exactly<Word> value = {},
                        impl::Exactly<Word> expected = {}) const {
    return device().fetch(old, Update<Word>(op, at<Word>(offset), value, expected), kRegion);
  }
  /// For the exporter: waits for its counter. It is also false if `timeout_ns` passes.
  template <class Group>
  __device__ bool wait(Group group, std::uint64_t at_least,
                       std::uint64_t timeout_ns = FARHEAP_FOREVER) const {
    if (handle_.own_counter == nullptr)
      return device().signal(group, DeviceCounter(), kRegion);  // is refused
    return device().wait(group, DeviceCounter(handle_.own_counter), at_least, timeout_ns);
  }

  template <class Group>
  __device__ bool fence(Group group) const {
    return device().fence(group);
  }
  template <class Group>
  __device__ bool quiet(Group group) const {
    return device().quiet(group);
  }

 private:
  /// To a kernel the region is the heap of the other rank in a job of two.
  static constexpr int kRegion = 1;

  __device__ Device device() const { return handle_.device; }
  /// An offset beyond the region becomes an address that is refused.
  template <class T>
  __device__ T* at(std::size_t offset) const {
    return offset <= handle_.bytes ? reinterpret_cast<T*>(handle_.far_data + offset) : nullptr;
  }

  farheap_device_region handle_;
};

}  // namespace farheap
