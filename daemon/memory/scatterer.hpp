// Writes runs of scattered values into GPU memory.
//
// A stream writes about a million values a second. A kernel writes any number at once, but may first have to
// wait out the GPU time slice of a kernel that is waiting for those values. So the kernel pays only for long
// runs.
#pragma once

#include <span>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/memory/scatter_call.hpp"

namespace farheap::daemon {

/// Chooses between the stream and the kernel for each run.
class Scatterer {
 public:
  /// Loads the kernel on that GPU. Returns null if the daemon was built without the CUDA Toolkit.
  static std::unique_ptr<cuda::Kernels> load_kernel(const cuda::Gpu& gpu);

  /// If `kernel` is null, all values go through the stream.
  Scatterer(cuda::CopyStream& stream, const cuda::Kernels* kernel) : stream_(stream), kernel_(kernel) {}

  /// Queues the values as one step of the stream. Within that step they may be written in any order. `values`
  /// must stay valid until the stream has passed the step, and only pinned values can go to the kernel.
  void write(std::span<const Value> values, std::uint32_t width, bool are_pinned);
  bool has_kernel() const { return kernel_ != nullptr; }

 private:
  void write_by_stream(std::span<const Value> values, std::uint32_t width);

  cuda::CopyStream& stream_;
  const cuda::Kernels* kernel_;
  cuda::CopyStream::Mark last_launch_ = 0;
  std::vector<cuda::WordWrite> writes_;
};

}  // namespace farheap::daemon
