/// @file
/// The interface for kernels. It consists of headers only, has no global state, and does not need `-rdc`. It
/// compiles with nvcc and NVRTC. docs/memory-model.md has the rules for ordering and completion.
///
/// The first argument of an operation names the group of threads that makes it: one `thread`, a `warp`, or a
/// `block`. All threads of the group must call it with the same arguments, and all get the same result. The
/// result is false if the call had to wait and the job has failed. The kernel should then return, and the
/// host can learn the reason from `Job::check`.
///
/// A rank that is not in the job, or a remote address that is not in a heap, fails the job. The local buffer
/// of a put or a get can be any memory that the whole group can address.
#pragma once

#include "farheap/collectives.hpp"
#include "farheap/impl/device/collectives.cuh"
#include "farheap/impl/device/fast_paths.cuh"
#include "farheap/impl/device/groups.cuh"
#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/values.hpp"
#include "farheap/impl/rma/watching.hpp"
#include "farheap/words.hpp"

namespace farheap {

/// The group that consists of the calling thread alone.
inline constexpr impl::Thread thread{};
/// The group that consists of all threads of the calling warp.
inline constexpr impl::Warp warp{};
/// The group that consists of all threads of the calling block.
inline constexpr impl::Block block{};

/// Copies `count` elements between any two buffers that the group can address, as a put on the direct path
/// does. It synchronises the group before and after the copy.
template <class Group, class T>
__device__ void copy(Group, T* to, const T* from, std::size_t count);

/// A job inside a kernel. Declare a kernel parameter of this type, and pass it the result of `Job::device`.
class Device {
 public:
  /// Makes an object that must be assigned before it is used.
  Device() = default;
  /// Wraps a handle from the host.
  __host__ __device__ Device(DeviceHandle handle) : handle_(handle) {}

  /// Returns this process's rank.
  __host__ __device__ int rank() const { return handle_.rank; }
  /// Returns the number of ranks.
  __host__ __device__ int size() const { return handle_.size; }
  /// Returns whether the job has failed. It reads host memory, which takes a microsecond or two.
  __device__ bool failed() const;
  /// Fails the job on every rank.
  __device__ void abandon() const;

  /// Returns a pointer for plain loads and stores to the same address on `rank`, or null if that memory is
  /// not mapped.
  template <class T>
  __device__ T* peer_pointer(T* pointer, int rank) const;

  /// Copies `count` elements to the address `to` on `rank`. When it returns, `from` can be reused. The data
  /// has arrived by the next quiet.
  template <class Group, class T>
  __device__ bool put(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// Copies `count` elements from the address `from` on `rank`. When it returns, `to` holds the data.
  template <class Group, class T>
  __device__ bool get(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// Does a put, and then adds `amount` to `counter` on `rank`. The signal never arrives before the data.
  template <class Group, class T>
  __device__ bool put_signal(Group, T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                             std::uint64_t amount = 1) const;
  /// Adds `amount` to `counter` on `rank`. Call `fence` first if the signal must arrive after earlier puts.
  template <class Group>
  __device__ bool signal(Group, DeviceCounter counter, int rank, std::uint64_t amount = 1) const;

  /// Puts one aligned value of 1, 2, 4 or 8 bytes. One thread calls it, and it needs half the registers of
  /// `put`.
  template <class T>
  __device__ bool put_value(T* to, impl::Exactly<T> value, int rank) const;
  /// Gets one aligned value of 1, 2, 4 or 8 bytes. One thread calls it, and it needs half the registers of
  /// `get`.
  template <class T>
  __device__ bool get_value(T* value, const T* from, int rank) const;

  /// Like `put`, but it may return sooner. Do not change `from` until the next quiet.
  template <class Group, class T>
  __device__ bool put_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// Like `get`, but it may return sooner. `to` holds the data by the next quiet.
  template <class Group, class T>
  __device__ bool get_nbi(Group, T* to, const T* from, std::size_t count, int rank) const;
  /// Like `put_signal`, but it may return sooner. Do not change `from` until the next quiet.
  template <class Group, class T>
  __device__ bool put_signal_nbi(Group, T* to, const T* from, std::size_t count, DeviceCounter counter,
                                 int rank, std::uint64_t amount = 1) const;

  /// Starts the puts that `rows` describes. They finish by the next quiet.
  template <class Group>
  __device__ bool put_nbi(Group, const Strided& rows) const;
  /// Starts the gets that `rows` describes. They finish by the next quiet.
  template <class Group>
  __device__ bool get_nbi(Group, const Strided& rows) const;
  /// Starts `count` puts. They finish by the next quiet.
  template <class Group>
  __device__ bool put_nbi(Group, const Transfer* batch, std::size_t count) const;
  /// Starts `count` gets. They finish by the next quiet.
  template <class Group>
  __device__ bool get_nbi(Group, const Transfer* batch, std::size_t count) const;

  /// Puts into registered memory at `offset` bytes. When it returns, `from` can be reused.
  template <class Group, class T>
  __device__ bool put(Group, const Remote& to, std::size_t offset, const T* from, std::size_t count) const;
  /// Starts a put into registered memory at `offset` bytes. Do not change `from` until the next quiet.
  template <class Group, class T>
  __device__ bool put_nbi(Group, const Remote& to, std::size_t offset, const T* from,
                          std::size_t count) const;
  /// Puts into registered memory at `offset` bytes, and then adds `amount` to `counter` on the memory's
  /// owner. The signal never arrives before the data.
  template <class Group, class T>
  __device__ bool put_signal(Group, const Remote& to, std::size_t offset, const T* from, std::size_t count,
                             DeviceCounter counter, std::uint64_t amount = 1) const;
  /// Gets from registered memory at `offset` bytes. When it returns, `to` holds the data.
  template <class Group, class T>
  __device__ bool get(Group, T* to, const Remote& from, std::size_t offset, std::size_t count) const;
  /// Starts a get from registered memory at `offset` bytes. `to` holds the data by the next quiet.
  template <class Group, class T>
  __device__ bool get_nbi(Group, T* to, const Remote& from, std::size_t offset, std::size_t count) const;

  /// Applies `update`, from farheap/words.hpp, on `rank`. One thread calls it. The update takes effect by the
  /// next quiet.
  template <class Word>
  __device__ bool apply(const Update<Word>& update, int rank) const;
  /// Applies `update` on `rank`, and returns the word's previous value, or zero if the job has failed. One
  /// thread calls it.
  template <class Word>
  __device__ Word fetch(const Update<Word>& update, int rank) const;
  /// Applies `update` on `rank`, and stores the word's previous value in `*old`. One thread calls it.
  template <class Word>
  __device__ bool fetch(Word* old, const Update<Word>& update, int rank) const;
  /// Like `fetch`, but it may return sooner. `*old` holds the previous value by the next quiet.
  template <class Word>
  __device__ bool fetch_nbi(Word* old, const Update<Word>& update, int rank) const;
  /// Does a put, and then applies `update` on `rank`. The update never takes effect before the data has
  /// arrived. It cannot be a compare-and-swap.
  template <class Group, class T, class Word>
  __device__ bool put_signal(Group, T* to, const T* from, std::size_t count, const Update<Word>& update,
                             int rank) const;
  /// Like `put_signal`, but it may return sooner. Do not change `from` until the next quiet.
  template <class Group, class T, class Word>
  __device__ bool put_signal_nbi(Group, T* to, const T* from, std::size_t count, const Update<Word>& update,
                                 int rank) const;

  /// Waits until the condition on this rank's own words holds. It also returns false if `timeout_ns` passes
  /// first, so a timeout of 0 polls. Unless `met` is null, `*met` receives the number of words that were
  /// found.
  template <class Group>
  __device__ bool wait(Group, const Watch& watch, std::uint64_t timeout_ns = FARHEAP_FOREVER,
                       std::size_t* met = nullptr) const;
  /// Waits until the counter is `amount` higher than the total of all earlier takes from it. Only one group
  /// at a time may take from a counter.
  template <class Group>
  __device__ bool take(Group, DeviceCounter counter, std::uint64_t amount = 1) const;

  /// Returns the value of this rank's own counter. The data of every signal that the value includes is
  /// visible to the calling thread.
  __device__ std::uint64_t read(DeviceCounter counter) const;
  /// Waits until this rank's own counter is at least `at_least`. The data of every signal that the counter
  /// includes is then visible to the group. It also returns false if `timeout_ns` passes first, which does
  /// not fail the job.
  template <class Group>
  __device__ bool wait(Group, DeviceCounter counter, std::uint64_t at_least,
                       std::uint64_t timeout_ns = FARHEAP_FOREVER) const;

  /// Guarantees that the group's earlier puts and signals to a rank take effect before its later ones to that
  /// rank.
  template <class Group>
  __device__ bool fence(Group) const;
  /// Waits until the group's earlier operations have taken effect.
  template <class Group>
  __device__ bool quiet(Group) const;
  /// Does a quiet, and then waits until every rank has done so. On each rank, one group or one host thread
  /// enters the barrier.
  template <class Group>
  __device__ bool barrier(Group) const;

 private:
  friend class DeviceTeam;
  __device__ const impl::JobContext& context() const {
    return *static_cast<const impl::JobContext*>(handle_.table);
  }

  DeviceHandle handle_;
};

/// A team inside a kernel. Declare a kernel parameter of this type, and pass it the result of `Team::device`.
class DeviceTeam {
 public:
  /// Makes an object that must be assigned before it is used.
  DeviceTeam() = default;
  /// Wraps a handle from the host.
  __host__ __device__ DeviceTeam(DeviceTeamHandle handle) : handle_(handle) {}

  /// Returns this process's rank in the team.
  __host__ __device__ int rank() const { return handle_.rank; }
  /// Returns the number of ranks in the team.
  __host__ __device__ int size() const { return handle_.size; }
  /// Returns the team's job, for puts, gets and the other one-sided operations.
  __host__ __device__ Device fabric() const { return handle_.device; }
  /// Returns the job's rank for a rank of the team, or -1 if the team has no such rank.
  __device__ int job_rank(int rank) const;

  /// Runs a collective from farheap/collectives.hpp. On each rank, one group, one host thread or one stream
  /// makes the call. If the ranks make different calls, the job fails.
  template <class Group, class T>
  __device__ bool run(Group, const Collective<T>& collective) const;

 private:
  __device__ const impl::TeamTable& team() const {
    return *static_cast<const impl::TeamTable*>(handle_.team);
  }

  DeviceTeamHandle handle_;
};

}  // namespace farheap

#include "farheap/impl/device/methods.cuh"
