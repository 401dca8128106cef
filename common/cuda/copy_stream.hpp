// An ordered queue of copies to and from GPU memory that keeps moving while a kernel occupies the GPU.
//
// The driver runs a small host-to-device copy on the compute engine. While another process's kernel spins,
// perhaps waiting for those very bytes, such a copy waits for a time slice of over 2 ms. Stream memory
// operations and copies of two or more rows do not use the compute engine, so small writes take those forms.
//
// A memory operation goes into the hardware channel that its stream used last. The compute engine's channel
// also waits for the time slice, if the other process has queued more work behind its kernel. So the stream
// is kept on a copy engine's channel. NVIDIA documents none of this. Only latency depends on it, and the
// benchmarks' round trips show if it changes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/cuda/kernels.hpp"
#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"

namespace farheap::cuda {

/// Copies from a GPU to the host, which the driver can queue with one call.
struct ReadBatch {
  static constexpr std::size_t kMost = 64;

  /// Whether the driver has that call, which takes a fifth of the time for each copy.
  static bool is_supported() { return driver().copy_batch != nullptr; }

  void add(void* host, const void* device, std::size_t size) {
    to.at(count) = host;
    from.at(count) = device;
    bytes.at(count) = size;
    ++count;
  }

  std::size_t count = 0;
  std::array<void*, kMost> to;
  std::array<const void*, kMost> from;
  std::array<std::size_t, kMost> bytes;
};

/// Its functions only queue work, except for `synchronize` and the destructor. They throw if the driver
/// refuses.
class CopyStream {
 public:
  /// A point in the queue. Later points are greater, and 0 has always been reached.
  using Mark = std::uint64_t;

  explicit CopyStream(const Gpu& gpu);
  CopyStream(const CopyStream&) = delete;
  CopyStream& operator=(const CopyStream&) = delete;
  ~CopyStream();

  /// Copies from host to GPU. An aligned word of 4 or 8 bytes is written whole, except in managed or pool
  /// memory.
  void write(void* device, const void* host, std::size_t bytes);
  /// Copies from any memory to any other. It is slow for a few bytes from host to GPU.
  void copy(void* to, const void* device, std::size_t bytes);
  /// Makes the copies, in any order. There must be at least one, and only one unless batches are supported.
  void read(ReadBatch& batch);
  /// Fills GPU memory with zeros, which uses the compute engine.
  void zero(void* device, std::size_t bytes);
  /// Queues a kernel in order with the copies.
  template <class Call>
  void launch(const Kernels& kernels, const Call& call, const Shape& shape) {
    note_computing();
    kernels.launch(call, shape, stream_);
    last_write_ = tail();
  }
  /// Makes what NICs have finished writing into GPU memory visible before anything that is written from now
  /// on.
  void flush_nic_writes() const;

  /// Returns the point after everything queued so far. That point is reached only after a `flush`.
  Mark tail() const { return flushed_ + (unflushed_ ? 1 : 0); }
  /// Queues the write that lets `reached` see the current tail.
  void flush();
  /// Throws if the GPU cannot make that write.
  void check_tracking() const;
  /// Returns whether all work before the mark is done. It reads only host memory, so it is cheap to poll.
  bool reached(Mark mark) const;
  /// Whether each `write` and `launch` that the driver has accepted is known to be done.
  bool are_writes_done() const { return reached(last_write_); }
  /// Throws if the GPU has faulted, in which case no mark will be reached.
  void check_health() const;
  /// Returns the error that has broken the context for good, if there is one.
  std::optional<Result> find_sticky_error() const;
  /// Waits for everything that is queued.
  void synchronize();
  Stream handle() const { return stream_; }

 private:
  bool try_write_word(void* device, const void* host, std::size_t bytes);
  void write_two_rows(std::byte* device, const std::byte* host, std::size_t row_bytes);
  void check_write(Result result);
  void note_computing();
  void leave_compute_channel(const void* device_word);

  const Gpu& gpu_;
  Mapping progress_;  // its first word is the last mark reached, and the rest is spare
  Pin pin_;
  bool orders_nic_writes_ = gpu_.orders_nic_writes();
  Stream stream_ = nullptr;
  Mark flushed_ = 0;
  Mark last_write_ = 0;
  bool unflushed_ = false;
  std::optional<Mark> computes_until_ = 0;  // set while it may be on the compute engine's channel
};

}  // namespace farheap::cuda
