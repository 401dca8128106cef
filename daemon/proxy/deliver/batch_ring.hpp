// Packs operations into batches for the delivery kernel, and copies their results out afterwards.
#pragma once

#include <span>

#include "daemon/proxy/deliver/gpu_op_list.hpp"

namespace farheap::daemon {

/// Memory for a few batches, which is used in turn. A rank can write to the batches that it shares, so only
/// the data of results is ever read back from a batch.
///
/// A rank's kernel finds each batch at a fixed place. The daemon's kernel is told the place, so each of its
/// batches starts where the cells of the one before end. Ten times as many single values then fit, which
/// matters because the ring is emptied only once in a time slice while another process has the GPU.
class BatchRing {
 public:
  /// How the kernel finds GPU memory. A rank's kernel knows only the rank's heap.
  enum class Places { addresses, heap_offsets };

  /// A batch that has been filled, except for its header.
  struct Packed {
    delivery::Batch* batch;
    delivery::Header header;
    std::size_t ops;
    bool has_results;
    bool has_counts;  ///< Whether it adds to a counter.
  };

  BatchRing(std::span<delivery::Batch> batches, Places places) : batches_(batches), places_(places) {}

  /// Whether the operation can go in a batch. A copy engine takes less of the worker's time for a longer one.
  bool accepts(const GpuOp& op) const {
    return op.bytes <= impl::kLongestSmallTransfer &&
           (places_ == Places::addresses || op.heap_offset != GpuOp::kOutsideHeap);
  }
  bool is_full() const;
  std::size_t in_flight() const { return in_flight_.size(); }

  /// Fills the next batch with as many operations as it can take, from number `first` on. The ring must not
  /// be full, and must accept that operation.
  Packed pack(const GpuOpList& ops, std::size_t first);
  /// Copies the results out of the oldest batch, which has been applied. Its operations must be the first of
  /// `ops`. Returns how many they are.
  std::size_t unpack(const GpuOpList& ops);
  /// Forgets the batches in flight, and starts again with the first batch.
  void reset();

 private:
  delivery::Batch* next_batch() const;
  void advance(const delivery::Header& header);

  std::span<delivery::Batch> batches_;
  Places places_;
  Queue<Packed> in_flight_;
  std::size_t next_ = 0;  // the offset of the next batch, in bytes
};

}  // namespace farheap::daemon
