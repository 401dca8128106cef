#include "daemon/proxy/channel/outbound_channel.hpp"

namespace farheap::daemon {

OutboundChannel::OutboundChannel(const OutboundContext& context)
    : ring_(context.ring),
      traffic_(*context.origin.traffic),
      traffic_by_rank_(traffic_.peers.data()),
      window_(context),
      writer_(context, window_) {}

void OutboundChannel::write_or_defer(Ticket ticket, impl::Command command) {
  const bool bulk = is_bulk(command);
  PendingCommand pending{.ticket = ticket, .command = command, .fences = fences_};
  // Such a command uses neither its staging slot nor an answer, and `pending` has a copy of it.
  if (command.payload_mode == impl::PayloadMode::region && !command.awaited) ring_.free_slot(ticket);

  const bool may_go = bulk ? backlog_.empty() : unpassable_ == 0;
  if (may_go && writer_.write(pending)) return;
  backlog_.push(pending);
  if (!bulk) unpassable_ = backlog_.size();
}

void OutboundChannel::fence() {
  unpassable_ = backlog_.size();
  ++fences_;
}

bool OutboundChannel::progress(const TimeSlice& slice, bool more_follow) {
  bool worked = window_.deliver_replies(slice);
  worked |= window_.retire_delivered();
  worked |= drain_backlog(slice);
  writer_.flush(more_follow);
  worked |= window_.send_closed();
  return worked;
}

bool OutboundChannel::drain_backlog(const TimeSlice& slice) {
  const std::size_t before = backlog_.size();
  if (before == 0) return false;
  traffic_.deferred_commands += before - counted_backlog_;
  while (!backlog_.empty() && !slice.is_over_after(before - backlog_.size())) {
    if (!writer_.write(backlog_.front())) break;
    backlog_.pop();
    if (unpassable_ > 0) --unpassable_;
  }
  counted_backlog_ = backlog_.size();
  return backlog_.size() != before;
}

}  // namespace farheap::daemon
