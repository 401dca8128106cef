// The frames of an inbound channel, from when they arrive until they are answered.
//
// A transport may reorder and repeat frames. The window drops the duplicates, and hands out each frame once
// and in sequence: first to be applied, and then to be answered.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "daemon/proxy/channel/inbound_context.hpp"
#include "daemon/proxy/channel/record_reader.hpp"
#include "daemon/proxy/deliver/rma_queue.hpp"

namespace farheap::daemon {

/// A request that has arrived, and the reply that is being built for it.
struct RxFrame {
  Lane* lane = nullptr;  ///< The request came by this lane, and the reply leaves by it.
  Buffer request;
  Buffer reply;
  RecordReader records;  ///< This is in front of the first record that has not been applied.
  /// For each local rank, the GPU work that the reply waits for.
  std::vector<RankMemory::Mark> copies;
  RmaQueue::Serial last_rma = 0;  ///< The reply waits for the RMA operations up to this one.
};

/// Holds up to `frame::kWindow` frames, which is the credit that the sender has.
class ReceiveWindow {
 public:
  explicit ReceiveWindow(const InboundContext& context) : context_(context) {}

  /// Keeps a request, or drops it if it is a duplicate. Throws if the sender had no credit for it, or asks
  /// for a reply of an impossible size.
  void receive(const frame::Header& header, Buffer request, Lane& lane);

  /// The first frame that has not been applied, or null if that has not arrived.
  RxFrame* next_to_apply() {
    if (applied_ - answered_ == frame::kWindow || !at(applied_).request) return nullptr;
    return &at(applied_);
  }
  /// Moves on from the frame that `next_to_apply` returns.
  void mark_applied() { ++applied_; }

  /// The first frame that has been applied and not answered, or null if there is none.
  const RxFrame* next_to_answer() { return answered_ < applied_ ? &at(answered_) : nullptr; }
  /// Sends the reply to that frame, whose effects must be visible.
  void answer();

  /// Whether the window has nothing to hand out until another frame comes.
  bool idle() const { return answered_ == applied_ && !frames_[applied_ % frame::kWindow].request; }

 private:
  RxFrame& at(std::uint64_t sequence) { return frames_[sequence % frame::kWindow]; }

  InboundContext context_;
  std::array<RxFrame, frame::kWindow> frames_;
  // Each of these counts the frames that have passed a step, so answered_ <= applied_.
  std::uint64_t answered_ = 0;
  std::uint64_t applied_ = 0;
};

}  // namespace farheap::daemon
