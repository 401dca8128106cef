// The interface of farheap inside kernels. It is header-only, has no global state and needs no -rdc.
// It compiles under nvcc and NVRTC. docs/memory-model.md says what the operations promise.
//
// Each operation is made by a group: one `thread`, a `warp`, or a `block`. All threads of the group call
// it with the same arguments, and get the same result. That is false if the call had to wait and the job has
// failed: the kernel should return, and the host can ask `Job::check` why. A rank that is not in the job, or
// a remote address that is not in a heap, fails the job. The local side of a put or get is any memory that
// the whole group can address.
#pragma once

#include "farheap/collectives.hpp"
#include "farheap/impl/collectives/collectives.hpp"
#include "farheap/impl/groups.cuh"
#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/values.hpp"
#include "farheap/impl/rma/watching.hpp"
#include "farheap/words.hpp"

namespace farheap {

inline constexpr impl::Thread thread{};
inline constexpr impl::Warp warp{};
inline constexpr impl::Block block{};

/// The copy that a direct put makes, between any two places that the group can address.
template <class Group, class T>
__device__ void copy(Group, T* to, const T* from, std::size_t count);

class Device {
 public:
  Device() = default;
  __host__ __device__ Device(DeviceHandle handle) : handle_(handle) {}

  __host__ __device__ int rank() const { return handle_.rank; }
  __host__ __device__ int size() const { return handle_.size; }
  /// Reads host memory, which takes a microsecond or two.
  __device__ bool failed() const;
  /// Fails the job on every rank.
  __device__ void abandon() const;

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

  /// One thread moves one aligned value of 1, 2, 4 or 8 bytes, with half the registers of a put or get.
  template <class T>
  __device__ bool put_value(T* to, impl::Exactly<T> value, int rank) const;
  template <class T>
  __device__ bool get_value(T* value, const T* from, int rank) const;

  // These may return sooner, and finish by the next quiet.
  template <class Group, class T>
  __device__ bool put_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  template <class Group, class T>
  __device__ bool get_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  template <class Group, class T>
  __device__ bool put_signal_nbi(Group, T* to, const T* from, std::size_t count, DeviceCounter counter,
                                 int rank, std::uint64_t amount = 1) const;

  template <class Group>
  __device__ bool put_nbi(Group, const Strided& rows) const;
  template <class Group>
  __device__ bool get_nbi(Group, const Strided& rows) const;
  template <class Group>
  __device__ bool put_nbi(Group, const Transfer* batch, std::size_t count) const;
  template <class Group>
  __device__ bool get_nbi(Group, const Transfer* batch, std::size_t count) const;

  // Registered memory. Offsets are in bytes.
  template <class Group, class T>
  __device__ bool put(Group, const Remote& to, std::size_t offset, const T* from, std::size_t count) const;
  template <class Group, class T>
  __device__ bool put_nbi(Group, const Remote& to, std::size_t offset, const T* from,
                          std::size_t count) const;
  template <class Group, class T>
  __device__ bool put_signal(Group, const Remote& to, std::size_t offset, const T* from, std::size_t count,
                             DeviceCounter counter, std::uint64_t amount = 1) const;
  template <class Group, class T>
  __device__ bool get(Group, T* to, const Remote& from, std::size_t offset, std::size_t count) const;
  template <class Group, class T>
  __device__ bool get_nbi(Group, T* to, const Remote& from, std::size_t offset, std::size_t count) const;

  // Atomics, each made by one thread. words.hpp makes the updates.
  /// Finishes by the next quiet.
  template <class Word>
  __device__ bool apply(const Update<Word>& update, int rank) const;
  /// Applies `update`, and returns the word's value from before, or zero if the job has failed.
  template <class Word>
  __device__ Word fetch(const Update<Word>& update, int rank) const;
  template <class Word>
  __device__ bool fetch(Word* old, const Update<Word>& update, int rank) const;
  template <class Word>
  __device__ bool fetch_nbi(Word* old, const Update<Word>& update, int rank) const;
  /// A put that then applies `update`, which is no compare-and-swap and never arrives before the data.
  template <class Group, class T, class Word>
  __device__ bool put_signal(Group, T* to, const T* from, std::size_t count, const Update<Word>& update,
                             int rank) const;
  template <class Group, class T, class Word>
  __device__ bool put_signal_nbi(Group, T* to, const T* from, std::size_t count, const Update<Word>& update,
                                 int rank) const;

  /// Waits on this rank's own words. A timeout of 0 tests. `met`, unless null, gets the number of indices.
  template <class Group>
  __device__ bool wait(Group, const Watch& watch, std::uint64_t timeout_ns = FARHEAP_FOREVER,
                       std::size_t* met = nullptr) const;
  /// Waits for `amount` more than earlier takes of this counter did. One group at a time takes from it.
  template <class Group>
  __device__ bool take(Group, DeviceCounter counter, std::uint64_t amount = 1) const;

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
  friend class DeviceTeam;
  __device__ const impl::JobContext& context() const {
    return *static_cast<const impl::JobContext*>(handle_.table);
  }

  DeviceHandle handle_;
};

/// A team inside a kernel. The host makes one with `Team::device`.
class DeviceTeam {
 public:
  DeviceTeam() = default;
  __host__ __device__ DeviceTeam(DeviceTeamHandle handle) : handle_(handle) {}

  __host__ __device__ int rank() const { return handle_.rank; }
  __host__ __device__ int size() const { return handle_.size; }
  __host__ __device__ Device fabric() const { return handle_.device; }
  /// The job's rank for one of the team's, or -1 if there is none.
  __device__ int job_rank(int rank) const;

  /// One group of each rank, or its host or a stream, makes each call. If ranks' calls differ, the job fails.
  template <class Group, class T>
  __device__ bool run(Group, const Collective<T>& collective) const;

 private:
  __device__ const impl::TeamTable& team() const {
    return *static_cast<const impl::TeamTable*>(handle_.team);
  }

  DeviceTeamHandle handle_;
};

}  // namespace farheap

#include "farheap/impl/device.cuh"
