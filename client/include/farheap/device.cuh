// The interface of farheap inside kernels. It is header-only, has no global state and needs no -rdc.
// docs/memory-model.md says what the operations promise.
//
// Each operation is made by a group: one `thread`, a full `warp`, or a `block`. All threads of the group call
// it with the same arguments, and get the same result: false if the job has failed, in which case the kernel
// should return and the host can ask `Job::check` why. A bad rank or remote address fails the job. The local
// side of a put or get is any memory that the whole group can address.
#pragma once

#include "farheap/handles.hpp"
#include "farheap/impl/groups.cuh"
#include "farheap/impl/operations.hpp"

namespace farheap {

inline constexpr impl::Thread thread{};
inline constexpr impl::Warp warp{};
inline constexpr impl::Block block{};

class Device {
 public:
  Device() = default;
  __host__ __device__ Device(DeviceHandle handle) : handle_(handle) {}

  __host__ __device__ int rank() const { return handle_.rank; }
  __host__ __device__ int size() const { return handle_.size; }
  /// Reads host memory, which takes a microsecond or two.
  __device__ bool failed() const;

  /// Where `rank`'s twin of `pointer` can be loaded and stored, or null if it cannot.
  template <class T>
  __device__ T* peer_pointer(T* pointer, int rank) const;

  /// Returns when `from` can be reused.
  template <class Group, class T>
  __device__ bool put(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// Returns when `to` is filled.
  template <class Group, class T>
  __device__ bool get(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// A put that then adds `amount` to `rank`'s twin of `counter`. The signal never arrives before the data.
  template <class Group, class T>
  __device__ bool put_signal(Group, T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                             std::uint64_t amount = 1) const;
  template <class Group>
  __device__ bool signal(Group, DeviceCounter counter, int rank, std::uint64_t amount = 1) const;

  // These may return sooner, and finish by the next quiet.
  template <class Group, class T>
  __device__ bool put_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  template <class Group, class T>
  __device__ bool get_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  template <class Group, class T>
  __device__ bool put_signal_nbi(Group, T* to, const T* from, std::size_t count, DeviceCounter counter,
                                 int rank, std::uint64_t amount = 1) const;

  /// This rank's own counter.
  __device__ std::uint64_t read(DeviceCounter counter) const;
  /// Makes the data of the signals that it counts visible to the group. It is also false if `timeout_ns`
  /// passes, which does not fail the job.
  template <class Group>
  __device__ bool wait(Group, DeviceCounter counter, std::uint64_t at_least,
                       std::uint64_t timeout_ns = FARHEAP_FOREVER) const;

  /// The group's earlier puts and signals take effect before its later ones for the same rank.
  template <class Group>
  __device__ bool fence(Group) const;
  /// Completes the group's earlier operations.
  template <class Group>
  __device__ bool quiet(Group) const;
  /// A quiet, and then a wait for every rank. One group of each rank, or its host, enters each barrier.
  template <class Group>
  __device__ bool barrier(Group) const;

 private:
  __device__ const impl::Table& table() const { return *static_cast<const impl::Table*>(handle_.table); }

  DeviceHandle handle_;
};

}  // namespace farheap

#include "farheap/impl/device.cuh"
