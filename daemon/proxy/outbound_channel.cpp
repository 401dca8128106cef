#include "daemon/proxy/outbound_channel.hpp"

#include <algorithm>

namespace farheap::daemon {
namespace {

using frame::Action;
using frame::Record;
using impl::Carrier;
using impl::Command;
using impl::Verb;

/// Enough to keep reading, sending and delivering busy at once; and all that a small command can wait behind.
constexpr std::uint64_t kBulkInFlight = std::uint64_t{6} * frame::kPieceBytes;
/// With this many small frames unanswered, the next waits and fills. A lone command never waits.
constexpr std::uint64_t kSmallFramesInFlight = 3;
constexpr std::uint64_t kUpdateBytes = sizeof(Record) + sizeof(frame::Operands);

bool is_bulk(const Command& command) { return command.bytes > impl::kLongestSmallTransfer; }

}  // namespace

void OutboundChannel::submit(Ticket ticket, const Command& command) {
  Operation operation{ticket, command, 0};
  const bool bulk = is_bulk(command);
  if (command.carrier == Carrier::region && !command.awaited) ends_.ring.free_slot(ticket);
  const bool may_go = bulk ? backlog_.empty() : unpassable_ == 0;
  if (may_go && emit(operation)) return;
  backlog_.push(operation);
  if (!bulk) unpassable_ = backlog_.size();
}

bool OutboundChannel::emit(Operation& operation) {
  const Command& command = operation.command;
  while (operation.done < command.bytes) {
    if (!emit_piece(operation)) return false;
  }
  // After a piece this cannot fail: each leaves room for an update.
  if (!make_room(kUpdateBytes, command.verb == Verb::fetch ? 8 : 0)) return false;
  if (command.update.op != Operator::none) emit_update(operation);
  finish(operation);
  return true;
}

bool OutboundChannel::emit_piece(Operation& operation) {
  const Command& command = operation.command;
  const auto bytes =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(command.bytes - operation.done, frame::kPieceBytes));
  const bool puts = command.verb == Verb::put;
  const auto room = static_cast<std::uint32_t>(frame::padded(bytes));
  if (is_bulk(command) && bulk_bytes_ + bytes > kBulkInFlight) return false;
  if (!make_room(sizeof(Record) + (puts ? room : 0) + kUpdateBytes, puts ? 0 : room)) return false;

  Flight& open = *open_;
  add_record(operation, {.action = puts ? Action::write : Action::read,
                         .rank = command.rank,
                         .region = command.remote.region,
                         .bytes = bytes,
                         .offset = command.remote.offset + operation.done});
  const impl::Address local{command.carrier == Carrier::region ? command.local_region : impl::Region::none,
                            command.local + operation.done};
  if (puts) {
    std::byte* payload = open.request.data() + open.request_bytes;
    store<std::uint64_t>(payload + room - 8, 0);  // the padding must not leak another job's bytes
    open.request_bytes += room;
    if (command.carrier == Carrier::immediate) {
      store(payload, command.local);
    } else if (command.carrier == Carrier::staged) {
      std::memcpy(payload, ends_.ring.staging(operation.ticket), bytes);
    } else if (const Place source = ends_.memory.resolve(local, bytes); source.on_gpu) {
      ends_.memory.stream().copy(payload, source.data, bytes);
      open.copies = ends_.memory.stream().tail();
    } else {
      std::memcpy(payload, source.data, bytes);
    }
  } else {
    open.landings.push_back({operation.ticket, local, bytes});
    open.reply_bytes += room;
  }
  if (is_bulk(command)) {
    open.bulk_bytes += bytes;
    bulk_bytes_ += bytes;
  }
  operation.done += bytes;
  return true;
}

void OutboundChannel::emit_update(const Operation& operation) {
  const Command& command = operation.command;
  const bool fetches = command.verb == Verb::fetch;
  add_record(operation, {.action = fetches ? Action::fetch : Action::update,
                         .op = command.update.op,
                         .rank = command.rank,
                         .region = command.update.word.region,
                         .bytes = command.update.width,
                         .offset = command.update.word.offset});
  store(open_->request.data() + open_->request_bytes, frame::Operands{command.update.operand, command.local});
  open_->request_bytes += sizeof(frame::Operands);
  if (!fetches) return;
  open_->landings.push_back({operation.ticket, command.remote, command.update.width});
  open_->reply_bytes += 8;
}

/// The operation's last record is in the open frame.
void OutboundChannel::finish(const Operation& operation) {
  const Command& command = operation.command;
  open_->completes.push_back(operation.ticket);
  if (command.carrier == Carrier::region) {
    auto& answers = command.verb == Verb::put ? open_->answer_when_sent : open_->answer_when_landed;
    if (command.awaited) answers.push_back(operation.ticket);
  } else if (command.verb == Verb::put ||
             (command.verb == Verb::fetch && command.remote.region != impl::Region::none)) {
    ends_.ring.free_slot(operation.ticket);
  }
}

/// The pieces of a staged transfer become one record again, so that they take one copy into a GPU.
void OutboundChannel::add_record(const Operation& operation, const Record& record) {
  Flight& open = *open_;
  const bool follows =
      operation.command.continues && open.last_record != 0 && open.last_ticket + 1 == operation.ticket;
  open.last_ticket = operation.ticket;
  if (follows && (record.action == Action::write || record.action == Action::read)) {
    auto last = load<Record>(open.request.data() + open.last_record);
    if (last.action == record.action && last.rank == record.rank && last.region == record.region &&
        last.offset + last.bytes == record.offset && last.bytes % 8 == 0) {
      last.bytes += record.bytes;
      store(open.request.data() + open.last_record, last);
      return;
    }
  }
  open.last_record = open.request_bytes;
  store(open.request.data() + open.request_bytes, record);
  open.request_bytes += sizeof record;
}

bool OutboundChannel::make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes) {
  if (is_open()) {
    if (std::max(open_->request_bytes + request_bytes, open_->reply_bytes + reply_bytes) <= frame::kMaxBytes)
      return true;
    seal();
  }
  if (sealed_ - retired_ == frame::kWindow) return false;
  open_ = &flight(sealed_);
  open_->request = ends_.pool.take(frame::kMaxBytes);
  open_->request_bytes = open_->reply_bytes = sizeof(frame::Header);
  open_->last_record = 0;
  open_->bulk_bytes = open_->copies = 0;
  return true;
}

void OutboundChannel::seal() {
  frame::Header header = ends_.header;
  header.sequence = sealed_++;
  header.reply_bytes = open_->reply_bytes;
  store(open_->request.data(), header);
  open_->request.shrink(open_->request_bytes);
  if (open_->bulk_bytes == 0) ++small_frames_;
  open_ = nullptr;
}

void OutboundChannel::receive(const frame::Header& header, Buffer reply) {
  Flight& answered = flight(header.sequence);
  if (header.sequence < landed_ || (header.sequence < sent_ && answered.reply)) return;  // a duplicate
  if (header.sequence >= sent_ || reply.size() != answered.reply_bytes) {
    throw Failure(Code::internal, "node ", ends_.route.name, " sent a reply that matches no request");
  }
  answered.reply = std::move(reply);
}

bool OutboundChannel::progress() {
  bool worked = land_replies();
  worked |= retire_landed();
  worked |= drain_backlog();
  if (is_open() && (open_->bulk_bytes > 0 || small_frames_ < kSmallFramesInFlight)) seal();
  worked |= send_sealed();
  return worked;
}

bool OutboundChannel::drain_backlog() {
  const std::size_t before = backlog_.size();
  while (!backlog_.empty() && emit(backlog_.front())) {
    backlog_.pop();
    if (unpassable_ > 0) --unpassable_;
  }
  return backlog_.size() != before;
}

bool OutboundChannel::send_sealed() {
  const std::uint64_t before = sent_;
  for (; sent_ < sealed_ && ends_.memory.reached(flight(sent_).copies); ++sent_) {
    Flight& ready = flight(sent_);
    for (const Ticket ticket : ready.answer_when_sent) {
      ends_.ring.answer(ticket);
      ends_.ring.free_slot(ticket);
    }
    ready.answer_when_sent.clear();
    ends_.switchboard.send(ends_.route, std::move(ready.request));
  }
  return sent_ != before;
}

bool OutboundChannel::land_replies() {
  const std::uint64_t before = landed_;
  for (; landed_ < sent_ && flight(landed_).reply; ++landed_) {
    Flight& answered = flight(landed_);
    const std::byte* data = answered.reply.data() + sizeof(frame::Header);
    for (const Landing& landing : answered.landings) {
      if (landing.local.region == impl::Region::none) {
        std::memcpy(ends_.ring.staging(landing.ticket), data, landing.bytes);
        ends_.ring.hand_over(landing.ticket);
      } else if (const Place place = ends_.memory.resolve(landing.local, landing.bytes); place.on_gpu) {
        ends_.memory.stream().write(place.data, data, landing.bytes);
        answered.copies = ends_.memory.stream().tail();
      } else {
        write_host(place.data, data, landing.bytes);
      }
      data += frame::padded(landing.bytes);
    }
    answered.landings.clear();
  }
  return landed_ != before;
}

bool OutboundChannel::retire_landed() {
  const std::uint64_t before = retired_;
  for (; retired_ < landed_ && ends_.memory.reached(flight(retired_).copies); ++retired_) {
    Flight& over = flight(retired_);
    for (const Ticket ticket : over.answer_when_landed) {
      ends_.ring.answer(ticket);
      ends_.ring.free_slot(ticket);
    }
    for (const Ticket ticket : over.completes) ends_.ring.complete(ticket);
    over.answer_when_landed.clear();
    over.completes.clear();
    over.reply = {};
    bulk_bytes_ -= over.bulk_bytes;
    if (over.bulk_bytes == 0) --small_frames_;
  }
  return retired_ != before;
}

}  // namespace farheap::daemon
