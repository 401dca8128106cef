// The daemon as the one agent for atomics on a rank's GPU memory.
//
// It runs no kernel, since a waiting kernel may hold the GPU. It reads the words of a batch, applies the
// batch on the CPU and writes the results back, all through one ordered stream. That is atomic because no one
// else applies atomics to these words.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/proxy/deliver/write_guard.hpp"
#include "daemon/proxy/link/time_slice.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap::daemon {

class GpuAtomicEngine {
 public:
  struct Request {
    std::byte* word;
    std::uint32_t width;
    Operator op;
    frame::Operands operands;
    std::byte* result;                  ///< gets the old value in 8 bytes, unless null
    const WriteGuard* guard = nullptr;  ///< if it has closed by the request's turn, the word stays as it is
  };
  /// Counts requests. 0 has always been applied.
  using Serial = std::uint64_t;

  GpuAtomicEngine(cuda::CopyStream& stream, BufferPool& pool) : stream_(stream), pool_(pool) {}

  Serial submit(const Request& request);
  /// Whether the request has its result, and its write is in the stream.
  bool applied(Serial serial) const { return serial <= applied_; }
  Serial submitted() const { return submitted_; }
  bool idle() const { return requests_.empty(); }
  bool progress(const TimeSlice& slice = {});

  /// Call when memory is zeroed or remapped.
  void forget_counts() { counts_.clear(); }

 private:
  bool apply_without_reading(const Request& request);
  void read_batch(std::size_t most);
  void apply_batch();

  cuda::CopyStream& stream_;
  BufferPool& pool_;
  Serial submitted_ = 0;
  Serial applied_ = 0;
  std::vector<Request> requests_;  // not yet applied; the first `batch_size_` are being read
  std::size_t batch_size_ = 0;
  std::vector<std::byte*> cells_;  // the aligned 8 bytes around each word of the batch, sorted
  Buffer values_;                  // what those cells hold
  cuda::CopyStream::Mark read_ = 0;
  std::unordered_map<std::byte*, std::uint64_t> counts_;  // the values of words that only we write
};

}  // namespace farheap::daemon
