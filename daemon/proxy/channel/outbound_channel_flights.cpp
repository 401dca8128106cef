// The frames of an outbound channel from their sealing to their completion. outbound_channel.cpp fills them.
#include <algorithm>

#include "daemon/proxy/channel/outbound_channel.hpp"

namespace farheap::daemon {
namespace {

/// With this many small frames unanswered, the next waits and fills. A lone command never waits.
constexpr std::uint64_t kSmallFramesInFlight = 3;

}  // namespace

void OutboundChannel::seal() {
  frame::Header header = context_.header;
  header.sequence = sealed_++;
  header.reply_bytes = open_->reply_bytes;
  header.sender_rail = open_->lane->rail;
  store(open_->request.data(), header);
  open_->request.shrink(open_->request_bytes);
  if (open_->bulk_weight == 0) ++small_frames_;
  context_.lanes.limiter(context_.worker_index).take(open_->weight());
  open_ = nullptr;
}

void OutboundChannel::receive(const frame::Header& header, Buffer reply) {
  TxFrame& answered = flight(header.sequence);
  if (header.sequence < landed_ || (header.sequence < sent_ && answered.reply)) return;  // a duplicate
  if (header.sequence >= sent_ || reply.size() != answered.reply_bytes) {
    throw Failure(Code::internal, "node ", context_.lanes.layout().workers[context_.worker_index].node,
                  " sent a reply that matches no request");
  }
  answered.reply = std::move(reply);
}

bool OutboundChannel::progress(const TimeSlice& slice) {
  bool worked = land_replies(slice);
  worked |= retire_landed();
  worked |= drain_backlog(slice);
  if (is_open() && (open_->bulk_weight > 0 || small_frames_ < kSmallFramesInFlight)) seal();
  worked |= send_sealed();
  return worked;
}

bool OutboundChannel::drain_backlog(const TimeSlice& slice) {
  const std::size_t before = backlog_.size();
  if (before == 0) return false;
  context_.origin.traffic->deferred_commands += before - counted_backlog_;
  while (!backlog_.empty() && !slice.is_over_after(before - backlog_.size()) && emit(backlog_.front())) {
    backlog_.pop();
    if (unpassable_ > 0) --unpassable_;
  }
  counted_backlog_ = backlog_.size();
  return backlog_.size() != before;
}

bool OutboundChannel::send_sealed() {
  const std::uint64_t before = sent_;
  for (; sent_ < sealed_ && context_.origin.memory.reached(flight(sent_).copies); ++sent_) {
    TxFrame& ready = flight(sent_);
    for (const Ticket ticket : ready.answer_when_sent) {
      context_.ring.answer(ticket);
      context_.ring.free_slot(ticket);
    }
    ready.answer_when_sent.clear();
    context_.lanes.send(*ready.lane, std::move(ready.request), std::exchange(ready.segment, {}));
  }
  return sent_ != before;
}

/// Returns false if the turn ends first.
bool OutboundChannel::deliver(TxFrame& answered, const TimeSlice& slice) {
  RankMemory& memory = context_.origin.memory;
  for (const std::size_t first = landing_; landing_ < answered.landings.size(); ++landing_) {
    if (slice.is_over_after(landing_ - first)) return false;
    const ReadTarget& landing = answered.landings[landing_];
    const std::byte* data = answered.reply.data() + landing_at_;
    if (landing.local.region == impl::Region::none) {
      std::memcpy(context_.ring.staging(landing.ticket), data, landing.bytes);
      context_.ring.hand_over(landing.ticket);
    } else {
      const ResolvedAddress place = memory.resolve(landing.local, landing.bytes);
      answered.copies = std::max(answered.copies, memory.write(place, data, landing.bytes));
    }
    landing_at_ += frame::padded(landing.bytes);
  }
  answered.landings.clear();
  landing_ = 0;
  landing_at_ = sizeof(frame::Header);
  return true;
}

bool OutboundChannel::land_replies(const TimeSlice& slice) {
  const std::uint64_t before = landed_;
  for (; landed_ < sent_ && flight(landed_).reply; ++landed_) {
    TxFrame& answered = flight(landed_);
    if (!deliver(answered, slice)) return true;
    if (answered.fills_gpu) context_.origin.memory.stream().flush_nic_writes();
    if (!answered.lane->link) continue;
    Traffic::Nic& nic = context_.origin.traffic->nics[answered.lane->rail];
    nic.sent_bytes += answered.request_bytes + answered.lent_out;
    nic.received_bytes += answered.reply_bytes + answered.lent_in;
  }
  return landed_ != before;
}

bool OutboundChannel::retire_landed() {
  const std::uint64_t before = retired_;
  for (; retired_ < landed_ && context_.origin.memory.reached(flight(retired_).copies); ++retired_) {
    TxFrame& over = flight(retired_);
    for (const Ticket ticket : over.answer_when_landed) {
      context_.ring.answer(ticket);
      context_.ring.free_slot(ticket);
    }
    for (const Ticket ticket : over.completes) context_.ring.complete(ticket);
    context_.lanes.count(*over.lane, {over.request_bytes + over.lent_out, over.reply_bytes + over.lent_in,
                                      over.completes.size() - over.continuations});
    small_watch_.retire(retired_);
    bulk_watch_.retire(retired_);
    over.answer_when_landed.clear();
    over.completes.clear();
    over.lent.clear();
    over.reply = {};
    context_.lanes.limiter(context_.worker_index).give_back(over.weight());
    bulk_weight_ -= over.bulk_weight;
    if (over.bulk_weight == 0) --small_frames_;
  }
  return retired_ != before;
}

}  // namespace farheap::daemon
