// The counters by which the blocks of a copy find out which of them is the last, and must send the signal.
#pragma once

#include <mutex>
#include <unordered_map>

#include "common/cuda/copy_stream.hpp"

namespace farheap::client {

/// Each stream gets a counter of its own, because the kernels of one stream take turns. A kernel leaves the
/// counter at 0. Any thread may use this.
class ArrivalCounters {
 public:
  /// Zeroes the counters through `stream`, and waits for that.
  ArrivalCounters(const cuda::Gpu& gpu, cuda::CopyStream& stream);

  /// Returns null if the counters have run out. It also does so if the stream is being captured, since a
  /// graph can run on any stream.
  unsigned* find(cuda::Stream stream);

 private:
  static constexpr std::size_t kCount = 4096;

  const cuda::Gpu& gpu_;
  cuda::PrivateMemory counters_;
  std::mutex mutex_;
  std::unordered_map<unsigned long long, std::size_t> indices_;  // by the stream's id, which is never reused
};

}  // namespace farheap::client
