#include "daemon/proxy/channel/send_window.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/failure.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

SendWindow::SendWindow(const OutboundContext& context)
    : context_(context),
      selector_(context.lanes, context.origin.rails, context.worker_index),
      small_sampler_(context.lanes.layout().stats, false),
      bulk_sampler_(context.lanes.layout().stats, true) {}

TxFrame* SendWindow::try_open(bool for_bulk) {
  if (closed_ - retired_ == frame::kWindow) return nullptr;
  InflightLimiter& limiter = context_.lanes.limiter(context_.worker_index);
  if (!limiter.try_admit(queue_ticket_, context_.lanes.is_throttled())) return nullptr;
  Lane* lane = selector_.pick(for_bulk);
  if (lane == nullptr) return nullptr;

  TxFrame& open = at(closed_);
  open.lane = lane;
  open.request = context_.pool.take(frame::kMaxBytes);
  open.request_bytes = sizeof(frame::Header);
  open.reply_bytes = sizeof(frame::Header);
  open.continuations = 0;
  open.bulk_weight = 0;
  open.rndv_put_bytes = 0;
  open.rndv_get_bytes = 0;
  open.rndv_writes_gpu = false;
  open.copies = 0;
  return &open;
}

void SendWindow::close() {
  TxFrame& open = at(closed_);
  frame::Header header = context_.header;
  header.sequence = closed_;
  header.reply_bytes = open.reply_bytes;
  header.sender_rail = open.lane->rail;
  store(open.request.data(), header);
  open.request.shrink(open.request_bytes);

  ++closed_;
  if (!open.rndv_memory.empty()) rndv_end_ = closed_;
  bulk_weight_ += open.bulk_weight;
  if (open.bulk_weight == 0) ++small_frames_;
  context_.lanes.limiter(context_.worker_index).take(open.weight());
}

bool SendWindow::has_room_for_bulk(std::uint64_t open_weight) const {
  const std::uint64_t pieces = selector_.is_striped() ? kStripedPiecesInFlight : kPiecesInFlight;
  return bulk_weight_ + open_weight < pieces * frame::kPieceBytes;
}

bool SendWindow::send_closed() {
  const std::uint64_t before = sent_;
  for (; sent_ < closed_ && context_.origin.memory.is_done(at(sent_).copies); ++sent_) {
    TxFrame& ready = at(sent_);
    answer(ready.answer_when_sent);
    context_.lanes.send_request(*ready.lane, std::move(ready.request), std::exchange(ready.segment, {}));
  }
  return sent_ != before;
}

void SendWindow::receive(std::uint64_t sequence, Buffer reply) {
  TxFrame& answered = at(sequence);
  const bool is_duplicate = sequence < delivered_ || (sequence < sent_ && answered.reply);
  if (is_duplicate) return;
  if (sequence >= sent_ || reply.size() != answered.reply_bytes)
    throw Failure(Code::internal, "node ", context_.target().node, " sent a reply that matches no request");
  answered.reply = std::move(reply);
}

bool SendWindow::deliver_replies(const TimeSlice& slice) {
  const std::uint64_t before = delivered_;
  for (; delivered_ < sent_ && at(delivered_).reply; ++delivered_) {
    TxFrame& answered = at(delivered_);
    if (!deliver(answered, slice)) return true;
    if (answered.rndv_writes_gpu) context_.origin.memory.flush_nic_writes();
    if (!answered.lane->link) continue;
    Traffic::Nic& nic = context_.origin.traffic->nics[answered.lane->rail];
    nic.sent_bytes += answered.request_bytes + answered.rndv_put_bytes;
    nic.received_bytes += answered.reply_bytes + answered.rndv_get_bytes;
  }
  return delivered_ != before;
}

bool SendWindow::deliver(TxFrame& answered, const TimeSlice& slice) {
  RankMemory& memory = context_.origin.memory;
  for (const std::size_t first = next_target_; next_target_ < answered.read_targets.size(); ++next_target_) {
    if (slice.is_over_after(next_target_ - first)) return false;
    const ReadTarget& target = answered.read_targets[next_target_];
    const std::byte* data = answered.reply.data() + reply_offset_;
    if (target.local.region == impl::Region::none) {
      std::memcpy(context_.ring.staging(target.ticket), data, target.bytes);
      context_.ring.hand_over(target.ticket);
    } else {
      const ResolvedAddress place = memory.resolve(target.local, target.bytes);
      answered.copies = std::max(answered.copies, memory.write(place, data, target.bytes));
    }
    reply_offset_ += frame::padded(target.bytes);
  }
  answered.read_targets.clear();
  next_target_ = 0;
  reply_offset_ = sizeof(frame::Header);
  return true;
}

bool SendWindow::retire_delivered() {
  const std::uint64_t before = retired_;
  for (; retired_ < delivered_ && context_.origin.memory.is_done(at(retired_).copies); ++retired_) {
    TxFrame& done = at(retired_);
    answer(done.answer_when_retired);
    for (const Ticket ticket : done.completes) context_.ring.complete(ticket);
    context_.lanes.count(*done.lane, {.sent_bytes = done.request_bytes + done.rndv_put_bytes,
                                      .received_bytes = done.reply_bytes + done.rndv_get_bytes,
                                      .operations = done.completes.size() - done.continuations});
    small_sampler_.retire(retired_);
    bulk_sampler_.retire(retired_);
    done.completes.clear();
    done.rndv_memory.clear();
    done.reply = {};
    context_.lanes.limiter(context_.worker_index).give_back(done.weight());
    bulk_weight_ -= done.bulk_weight;
    if (done.bulk_weight == 0) --small_frames_;
  }
  return retired_ != before;
}

/// Wakes the producers that wait for these tickets, frees the tickets' slots, and empties the list.
void SendWindow::answer(std::vector<Ticket>& tickets) {
  for (const Ticket ticket : tickets) {
    context_.ring.answer(ticket);
    context_.ring.free_slot(ticket);
  }
  tickets.clear();
}

}  // namespace farheap::daemon
