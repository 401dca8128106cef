// The receiving half of a channel. A `ReceiveWindow` puts the frames in sequence, and a `RecordApplier`
// applies their records. A frame is answered only once the ranks can see its effects, so its reply proves
// completion.
#pragma once

#include <utility>

#include "daemon/proxy/channel/receive_window.hpp"
#include "daemon/proxy/channel/record_applier.hpp"

namespace farheap::daemon {

/// Applies each request of one remote ring exactly once, in sequence, and answers it.
class InboundChannel {
 public:
  explicit InboundChannel(const InboundContext& context) : applier_(context), window_(context) {}

  /// Takes a request, for a later `progress` to apply. Throws if its header breaks the protocol.
  void receive(const frame::Header& header, Buffer request, Lane& lane) {
    window_.receive(header, std::move(request), lane);
  }
  /// Applies records until `slice` is over, and sends the replies that are ready. It applies a few records
  /// even if the slice is already over. Returns whether it did anything. Throws if a record is malformed or
  /// out of bounds.
  bool progress(const TimeSlice& slice = {});

  /// Whether the channel has nothing to do until another frame comes.
  bool idle() const { return window_.idle(); }
  /// Whether a NIC of this node is reading or writing memory for the channel.
  bool has_rma_in_flight() const { return applier_.rma().has_ops_in_flight(); }

 private:
  bool apply_frames(const TimeSlice& slice);
  bool send_replies();

  RecordApplier applier_;
  ReceiveWindow window_;
};

}  // namespace farheap::daemon
