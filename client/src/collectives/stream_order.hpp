// The operations in the order of a CUDA stream. Each checks its arguments and launches the library's kernels.
// All state that changes is in memory that those kernels reach, so a captured graph can be replayed.
#pragma once

#include <optional>

#include "client/src/gpu/copy_launch.hpp"
#include "client/src/job/job.hpp"

namespace farheap::client {

/// Queues operations on one stream. Each method does what the `farheap_stream_` function of the same name
/// does. Making the object binds a GPU if the rank has none.
class StreamOrder {
 public:
  StreamOrder(Job& job, void* stream) : job_(job), gpu_(job.state.gpu_for_kernels()), stream_(stream) {}

  void put(const impl::Copy& copy, const impl::Atomic& signal) const;
  void get(const impl::Copy& copy) const;
  void put_value(const farheap_transfer& transfer) const;
  void transfer_rows(const farheap_strided& rows, bool puts) const;
  void await_counter(ControlCall::Kind kind, farheap_counter* counter, std::uint64_t amount) const;
  void wait(const farheap_watch& watch) const;
  void quiet() const;

 private:
  void control(ControlCall call) const;
  std::optional<CopyLaunch<CopyCall>> plan_direct(const farheap_strided& rows, bool puts) const;
  bool try_direct(const farheap_strided& rows, bool puts) const;
  bool try_direct_put(const impl::Copy& copy, const impl::Atomic& signal) const;
  bool is_job_direct() const;

  Job& job_;
  GpuContext& gpu_;
  void* stream_;
};

}  // namespace farheap::client
