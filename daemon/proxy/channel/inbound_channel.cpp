#include "daemon/proxy/channel/inbound_channel.hpp"

#include <cstddef>

namespace farheap::daemon {

bool InboundChannel::progress(const TimeSlice& slice) {
  RmaQueue& rma = applier_.rma();
  bool worked = rma.progress();
  const RmaQueue::Serial last_rma = rma.last();
  worked |= apply_frames(slice);
  if (rma.last() != last_rma) rma.progress();  // This starts the operations that were just queued.
  worked |= send_replies();
  return worked;
}

bool InboundChannel::apply_frames(const TimeSlice& slice) {
  bool worked = false;
  while (RxFrame* next = window_.next_to_apply()) {
    const std::byte* start = next->records.position();
    if (!applier_.apply(*next, slice)) return worked || next->records.position() != start;
    window_.mark_applied();
    worked = true;
    if (slice.is_over()) break;
  }
  return worked;
}

bool InboundChannel::send_replies() {
  bool worked = false;
  while (const RxFrame* next = window_.next_to_answer()) {
    if (!applier_.is_visible(*next)) break;
    window_.answer();
    worked = true;
  }
  return worked;
}

}  // namespace farheap::daemon
