// The puts, gets and atomics of host threads. They run the same code as kernels do, after checking the
// arguments here, where a mistake can be rejected without failing the job. The exception is a non-blocking
// transfer on the direct path that has a side in GPU memory, which is only queued on the GPU.
#pragma once

#include <cstdint>
#include <optional>

#include "client/src/job/argument_checks.hpp"
#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Each call throws if an argument is invalid or the job has failed. Any thread may use it.
class HostOperations {
 public:
  explicit HostOperations(JobState& state) : state_(state), checks_(state) {}

  /// Puts the data, and then applies `signal` unless its operator is `none`.
  void put(const impl::Copy& copy, const impl::Atomic& signal) const;
  /// Puts the first `bytes` of `value`.
  void put_value(void* to, std::uint64_t value, std::uint64_t bytes, int rank) const;
  /// Gets the data. Unless `copy` is blocking, it may arrive only by the next quiet.
  void get(const impl::Copy& copy) const;
  /// Starts `count` puts or gets. If any is invalid, none is started.
  void transfer_each(std::uint64_t count, bool puts, const TransferAt& at) const;
  /// The same for strided transfers.
  void transfer_rows(const farheap_strided& rows, bool puts) const;
  /// Applies an atomic on `rank`, and stores the word's previous value at `old` unless that is null.
  void apply(const impl::Atomic& atomic, int rank, void* old, bool blocking) const;

  /// Orders earlier puts and signals to a rank before later ones to that rank.
  void fence() const;
  /// Waits until the operations of host threads and of finished kernels have taken effect.
  void quiet() const;
  /// The half of `quiet` that covers the GPU, which is the copies that host threads have started and the
  /// commands of kernels. It returns false if the job has failed.
  bool complete_gpu_work() const { return complete_gpu_copies() && complete_kernel_commands(); }

 private:
  std::optional<GpuCopy> as_gpu_copy(const farheap_strided& rows, bool puts) const;
  bool try_start_gpu_copy(const impl::Copy& copy, bool puts) const;
  void start_each(std::uint64_t count, bool puts, const TransferAt& at) const;
  bool complete_gpu_copies() const;
  bool complete_kernel_commands() const;

  /// Checks the local buffer, and returns a caller that can copy it.
  HostCaller caller_for(const void* local, std::uint64_t bytes) const {
    return state_.caller(checks_.check_local_buffer(local, bytes));
  }

  JobState& state_;
  ArgumentChecks checks_;
};

}  // namespace farheap::client
