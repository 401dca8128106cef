#include "daemon/proxy/channel/outbound_channel.hpp"

namespace farheap::daemon {
namespace {

/// Whether the command is a whole put of up to 8 bytes that it carries inline, with no signal.
bool is_lone_value(const impl::Command& command) {
  return command.payload_mode == impl::PayloadMode::immediate && command.bytes > 0 &&
         command.update.op == Operator::none && !command.continues;
}

}  // namespace

OutboundChannel::OutboundChannel(const OutboundContext& context)
    : ring_(context.ring),
      traffic_(*context.origin.traffic),
      traffic_by_rank_(traffic_.peers.data()),
      window_(context),
      writer_(context, window_) {}

inline void OutboundChannel::count(Ticket ticket, const impl::Command& command) {
  Traffic::Peer& peer = traffic_by_rank_[index(command.rank)];
  if (!command.continues) peer.operations += 1;
  Counter64& bytes = command.opcode == impl::Opcode::put ? peer.put_bytes : peer.got_bytes;
  bytes += command.bytes;
  if (command.payload_mode == impl::PayloadMode::staged) peer.staged_bytes += command.bytes;
  if (is_bulk(command)) {
    window_.bulk_sampler().submit(ticket);
  } else {
    window_.small_sampler().submit(ticket);
  }
}

void OutboundChannel::submit(Ticket ticket, const impl::Command& command) {
  const bool bulk = is_bulk(command);
  count(ticket, command);

  // A relaxed value may pass only other relaxed values, so the first of a run is sent as an ordered one.
  const bool is_value = is_lone_value(command);
  const bool is_relaxed_value = is_value && command.is_relaxed;
  const bool is_relaxed = is_relaxed_value && follows_relaxed_;
  follows_relaxed_ = is_relaxed_value;
  if (is_value && unpassable_ == 0 && writer_.try_write_value(ticket, command, is_relaxed)) return;

  PendingCommand pending{
      .ticket = ticket, .command = command, .is_fenced = bulk && has_fenced_, .is_relaxed = is_relaxed};
  if (bulk) has_fenced_ = false;
  // Such a command uses neither its staging slot nor an answer, and `pending` has a copy of it.
  if (command.payload_mode == impl::PayloadMode::region && !command.awaited) ring_.free_slot(ticket);

  const bool may_go = bulk ? backlog_.empty() : unpassable_ == 0;
  if (may_go && writer_.write(pending)) return;
  backlog_.push(pending);
  if (!bulk) unpassable_ = backlog_.size();
}

void OutboundChannel::fence() {
  unpassable_ = backlog_.size();
  has_fenced_ = true;
  follows_relaxed_ = false;
}

bool OutboundChannel::progress(const TimeSlice& slice) {
  bool worked = window_.deliver_replies(slice);
  worked |= window_.retire_delivered();
  worked |= drain_backlog(slice);
  writer_.flush();
  worked |= window_.send_sealed();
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
