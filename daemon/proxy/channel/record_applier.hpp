// Applies the records of an inbound channel to the memory of the local ranks.
//
// Records take effect in order, except that those for a GPU may change places between two fences, as
// `GpuOpList` describes. An access to host memory waits until the GPU has finished with earlier records.
// Nothing orders RMA, so every record waits for earlier RMA, except a rendezvous that is not fenced.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "daemon/proxy/channel/receive_window.hpp"
#include "daemon/proxy/link/time_slice.hpp"

namespace farheap::daemon {

/// Remembers the work that a channel has given to GPUs and NICs, because later records and replies wait for
/// it.
class RecordApplier {
 public:
  explicit RecordApplier(const InboundContext& context);

  /// Applies the remaining records of a frame. Returns false if it must wait for a GPU or a NIC, or if
  /// `slice` is over. It must then be called with the same frame again. Throws if a record is malformed or
  /// out of bounds.
  bool apply(RxFrame& received, const TimeSlice& slice);
  /// Whether the ranks can see all effects of a frame that has been applied, and its reply has all its
  /// results.
  bool is_visible(const RxFrame& applied) const;

  /// The RMA that rendezvous records have asked for. It moves only when the caller calls its `progress`.
  RmaQueue& rma() { return rma_; }
  const RmaQueue& rma() const { return rma_; }

 private:
  // In all of these, `target` is a position in `context_.ranks`. Those that return a bool return false when
  // they must wait, and can then be called again.
  bool apply_record(RxFrame& received);
  bool transfer(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool update(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool queue_rma(const frame::Record& record, std::size_t target, const std::byte* payload, Lane& lane);
  bool gpu_is_settled(std::size_t target) const;

  std::size_t find_target(Rank rank) const;

  InboundContext context_;
  RmaQueue rma_;
  // For each local rank, the last work that this channel has given to the rank's GPU.
  std::vector<RankMemory::Mark> copies_;
};

}  // namespace farheap::daemon
