// Applies the records of an inbound channel to the memory of the local ranks, so that they take effect in
// order.
//
// Writes to a GPU are ordered by that GPU's stream. An access to host memory would pass them, so it waits
// until they are done. Nothing orders RMA, so every record waits for earlier RMA, except a rendezvous that is
// not fenced.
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
  bool apply_record(RxFrame& received, const TimeSlice& slice);
  bool transfer(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool update(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool queue_rma(const frame::Record& record, std::size_t target, const std::byte* payload, Lane& lane);
  bool updates_are_queued(std::size_t target);
  bool gpu_is_settled(std::size_t target);

  void scatter_on_gpu(RxFrame& received, std::size_t target, std::uint32_t bytes, const TimeSlice& slice);
  std::size_t find_target(Rank rank) const;

  InboundContext context_;
  RmaQueue rma_;
  // For each local rank, the last copy and the last atomic that this channel has given to the rank's GPU.
  std::vector<RankMemory::Mark> copies_;
  std::vector<GpuAtomicEngine::Serial> updates_;
};

}  // namespace farheap::daemon
