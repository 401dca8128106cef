// The copies of host threads that have a side in GPU memory.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "farheap/types/definitions.h"

namespace farheap::client {

/// Rows that have at least one byte, with the addresses at which the memory is mapped in this process.
struct GpuCopy {
  farheap_strided rows;
  bool is_within_gpu;  ///< whether both sides are in the memory of the queue's GPU
};

/// Any thread may use it.
class CopyQueue {
 public:
  /// The arguments must outlive it. `mutex` protects `stream`. While `kernels` is empty, the driver makes
  /// every copy.
  CopyQueue(const cuda::Gpu& gpu, cuda::CopyStream& stream, std::recursive_mutex& mutex,
            const std::optional<cuda::Kernels>& kernels)
      : gpu_(gpu), kernels_(kernels), mutex_(mutex), stream_(stream) {}

  /// Makes a copy, and returns when the GPU has done it.
  void copy(void* to, const void* from, std::size_t bytes, bool from_gpu);
  /// Starts the copies, each of which is a single row.
  void start(std::span<const GpuCopy> copies);
  /// Starts all of two or more rows together. If that is not possible, it starts none and returns false.
  bool try_start_rows(const GpuCopy& copy);

  /// Returns how many calls have started copies.
  std::uint64_t started() const { return started_; }
  /// Whether the copies of the first `count` calls are known to be done. Repeat it to wait for them.
  bool has_completed(std::uint64_t count);
  /// Waits for the copies that any thread has started.
  void complete();

 private:
  void queue_copy(void* to, const void* from, std::size_t bytes, bool from_gpu);
  void queue_within_gpu(std::span<const farheap_transfer> copies);
  bool try_queue_pitched(const farheap_strided& rows);
  void record_event();

  const cuda::Gpu& gpu_;
  const std::optional<cuda::Kernels>& kernels_;
  std::atomic<std::uint64_t> started_ = 0;  // these two are written under the mutex
  std::atomic<std::uint64_t> completed_ = 0;

  std::recursive_mutex& mutex_;  // for the rest
  cuda::CopyStream& stream_;
  std::vector<farheap_transfer> within_gpu_;  // is kept between calls only for its storage
  std::unique_ptr<cuda::OpaqueEvent, cuda::Result (*)(cuda::Event)> event_{nullptr, nullptr};
  std::uint64_t before_event_ = 0;  // the value of `started_` when the event was recorded
};

}  // namespace farheap::client
