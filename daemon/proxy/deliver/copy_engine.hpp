// Applies operations through calls to the driver. That takes microseconds for each, but needs no room on the
// GPU and waits for no kernel.
//
// An atomic is a read, a computation on the CPU and a write. That is atomic only if no kernel applies atomics
// to the word meanwhile.
#pragma once

#include <unordered_map>

#include "common/cuda/copy_stream.hpp"
#include "daemon/proxy/deliver/gpu_op_list.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap::daemon {

/// Queues operations on a stream, in order. If the driver refuses one, its owner gets the failure. If the
/// GPU has faulted, `apply` throws.
class CopyEngine {
 public:
  CopyEngine(cuda::CopyStream& stream, BufferPool& pool) : stream_(stream), pool_(pool) {}

  /// Whether the operation writes a value that depends on the old one. Adding to a counter is not counted,
  /// because kernels add to another word of the counter.
  static bool modifies(const GpuOp& op) {
    const bool only_stores = op.op == Operator::set && op.access == Access::atomic;
    return op.is_atomic() && !only_stores && op.op != Operator::read && op.op != Operator::count;
  }

  /// Goes on with the operations from number `first` on, and returns how many of them are now wholly in the
  /// stream. If that is 0, it is reading words for atomics, and must be called with the same operations
  /// again. Unless `may_modify`, it stops before an operation that `modifies`, which must not be the first.
  std::size_t apply(const GpuOpList& ops, std::size_t first, bool may_modify);
  /// Whether the last `apply` has returned 0.
  bool is_reading() const { return reading_ > 0; }
  /// Forgets the words that it is reading, because the stream has stopped for good.
  void abandon_reading() { reading_ = 0; }

  /// Drops the cached values of counters. Call this when anything else has changed them.
  void forget_counts();

 private:
  template <class Call>
  void call_for(const GpuOp& op, Call call);
  std::size_t read(const GpuOpList& ops, std::size_t first);
  bool try_apply_at_once(const GpuOp& op);
  void read_words(const GpuOpList& ops, std::size_t first, bool may_modify);
  void write_words(const GpuOpList& ops, std::size_t first);

  cuda::CopyStream& stream_;
  BufferPool& pool_;
  std::size_t reading_ = 0;  // how many atomics have their words on the way into `values_`
  Buffer values_;
  cuda::CopyStream::Mark read_ = 0;
  std::unordered_map<std::byte*, std::uint64_t> counts_;
};

}  // namespace farheap::daemon
