// Applies atomics to a rank's GPU memory on behalf of the daemon.
//
// The engine runs no kernel, because a waiting kernel may hold the GPU. It reads the words of a batch,
// applies the batch on the CPU and writes the results back, all through one ordered stream. That is atomic
// because the daemon is the only agent that applies atomics to these words.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/proxy/deliver/write_guard.hpp"
#include "daemon/proxy/link/time_slice.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap::daemon {

/// Applies requests in the order in which they are submitted.
class GpuAtomicEngine {
 public:
  /// One atomic on an aligned word of 4 or 8 bytes.
  struct Request {
    std::byte* word;
    std::uint32_t width;
    Operator op;
    frame::Operands operands;
    /// Unless this is null, it gets the old value in 8 bytes.
    std::byte* result;
    /// If this guard refuses writes by the time the request is applied, the word stays as it is.
    const WriteGuard* guard = nullptr;
  };
  /// Numbers the requests. 0 counts as applied.
  using Serial = std::uint64_t;

  GpuAtomicEngine(cuda::CopyStream& stream, BufferPool& pool) : stream_(stream), pool_(pool) {}

  /// Queues a request, or applies it at once if the word need not be read first. Returns its number.
  Serial submit(const Request& request);
  /// Whether the request has its result, and its write is in the stream.
  bool applied(Serial serial) const { return serial <= applied_; }
  Serial submitted() const { return submitted_; }
  bool idle() const { return requests_.empty(); }
  /// Applies the batch that has been read, and starts to read the next. Returns whether it did either.
  bool progress(const TimeSlice& slice = {});

  /// Drops the cached values of counters. Call this when memory is zeroed or remapped.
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
