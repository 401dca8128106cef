// A stream on which a kernel makes one long call on GPU memory for a host thread. The thread itself could
// only copy that memory through the driver.
#pragma once

#include <memory>

#include "client/src/gpu/gpu_context.hpp"

namespace farheap::client {

/// Each call has its own, since teams on different threads must not wait for each other.
class HelperStream {
 public:
  /// `call` must outlive it.
  HelperStream(GpuContext& gpu, int team_size, const farheap_collective& call);
  HelperStream(const HelperStream&) = delete;
  HelperStream& operator=(const HelperStream&) = delete;
  /// Waits for the kernel, since the program may free the buffers next.
  ~HelperStream();

  void* stream() const { return stream_; }
  /// The call, with the counts of an uneven one moved to where a kernel can address them.
  const farheap_collective& call() const { return call_; }
  /// Gives the program the counts that the kernel has received, if there are any.
  void return_counts() const;

 private:
  GpuContext& gpu_;
  std::size_t counts_bytes_;
  const farheap_collective& programs_call_;
  farheap_collective call_;
  std::shared_ptr<void> counts_;
  cuda::Stream stream_ = nullptr;
};

}  // namespace farheap::client
