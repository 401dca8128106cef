// Writes runs of scattered values into GPU memory.
//
// A stream writes about a million a second. A kernel writes any number at once, but may first sit out the
// time slice of a kernel that is waiting for them, so it pays only for a flood.
#pragma once

#include <span>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/memory/scatter_call.hpp"

namespace farheap::daemon {

class Scatterer {
 public:
  /// Null if the daemon was built without the CUDA Toolkit.
  static std::unique_ptr<cuda::Kernels> load_kernel(const cuda::Gpu& gpu);

  /// `kernel` may be null.
  Scatterer(cuda::CopyStream& stream, const cuda::Kernels* kernel) : stream_(stream), kernel_(kernel) {}

  /// They land in any order, but together take one place in the stream's. `values` must last until then.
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
