// How an outbound channel fills frames. outbound_channel_flights.cpp sends them and takes their replies.
#include "daemon/proxy/channel/outbound_channel.hpp"

#include <algorithm>

namespace farheap::daemon {
namespace {

using frame::Action;
using frame::Record;
using impl::Command;
using impl::Opcode;
using impl::PayloadMode;

/// Pieces on one connection: enough to keep reading, sending and delivering busy at once; and all that a
/// small command can wait behind.
constexpr std::uint64_t kPiecesInFlight = 6;
/// On several. It leaves credit for small frames.
constexpr std::uint64_t kMostPiecesInFlight = 12;
/// UCX would bounce a shorter tail of GPU memory through the driver, on the worker's thread.
constexpr std::uint32_t kShortestLoan = 4096;
constexpr std::uint64_t kUpdateBytes = sizeof(Record) + sizeof(frame::Operands);

bool is_bulk(const Command& command) { return command.bytes > impl::kLongestSmallTransfer; }

/// A blocking put could return once its last piece is copied, and so keep its link busy with the next.
bool pays_to_skip_copy(const Command& command, const Record& record) {
  return record.bytes > impl::kLongestSmallTransfer &&
         (!command.awaited || command.bytes > kMostPiecesInFlight * frame::kPieceBytes);
}

bool is_lone_value(const Command& command) {
  return command.payload_mode == PayloadMode::immediate && command.bytes > 0 &&
         command.update.op == Operator::none && !command.continues;
}

}  // namespace

void OutboundChannel::submit(Ticket ticket, const Command& command) {
  const bool bulk = is_bulk(command);
  Traffic::Peer& traffic = targets_[index(command.rank)];
  if (!command.continues) traffic.operations += 1;
  (command.opcode == Opcode::put ? traffic.put_bytes : traffic.got_bytes) += command.bytes;
  if (command.payload_mode == PayloadMode::staged) traffic.staged_bytes += command.bytes;
  bulk ? bulk_watch_.submit(ticket) : small_watch_.submit(ticket);

  const bool is_value = is_lone_value(command);
  const bool is_relaxed = std::exchange(follows_loose_, is_value && command.is_relaxed) && follows_loose_;
  if (is_value && unpassable_ == 0 && is_open() && fits(frame::kValueBytes, 0))
    return add_value(ticket, command, is_relaxed);
  Operation operation{ticket, command, 0, bulk && std::exchange(has_fenced_, false), is_relaxed};
  if (command.payload_mode == PayloadMode::region && !command.awaited) context_.ring.free_slot(ticket);
  const bool may_go = bulk ? backlog_.empty() : unpassable_ == 0;
  if (may_go && emit(operation)) return;
  backlog_.push(operation);
  if (!bulk) unpassable_ = backlog_.size();
}

/// What `emit` would do, for the command that comes in the greatest floods.
void OutboundChannel::add_value(Ticket ticket, const Command& command, bool is_relaxed) {
  TxFrame& open = *open_;
  std::byte* record = open.request.data() + open.request_bytes;
  open.last_record = std::exchange(open.request_bytes, open.request_bytes + frame::kValueBytes);
  open.last_ticket = ticket;
  open.completes.push_back(ticket);
  small_watch_.finish(ticket, sealed_);
  new (record) Record{.action = Action::write,
                      .is_relaxed = static_cast<std::uint8_t>(is_relaxed),
                      .rank = command.rank,
                      .region = command.remote.region,
                      .bytes = static_cast<std::uint32_t>(command.bytes),
                      .offset = command.remote.offset};
  store(record + sizeof(Record), command.local);
  context_.ring.free_slot(ticket);
}

void OutboundChannel::fence() {
  unpassable_ = backlog_.size();
  has_fenced_ = true;
  follows_loose_ = false;
}

bool OutboundChannel::emit(Operation& operation) {
  const Command& command = operation.command;
  while (operation.done < command.bytes) {
    if (!emit_piece(operation)) return false;
  }
  // After a piece this cannot fail: each leaves room for an update.
  if (!make_room(kUpdateBytes, command.opcode == Opcode::fetch ? 8 : 0)) return false;
  if (command.update.op != Operator::none) emit_update(operation);
  finish(operation);
  return true;
}

bool OutboundChannel::emit_piece(Operation& operation) {
  const Command& command = operation.command;
  const auto bytes =
      static_cast<std::uint32_t>(std::min<std::uint64_t>(command.bytes - operation.done, frame::kPieceBytes));
  const bool puts = command.opcode == Opcode::put;
  const bool bulk = is_bulk(command);
  if (bulk &&
      bulk_weight_ >= (selector_.is_striped() ? kMostPiecesInFlight : kPiecesInFlight) * frame::kPieceBytes)
    return false;
  if (bulk && is_open() && open_->bulk_weight >= frame::kPieceBytes) seal();

  std::optional<ResolvedAddress> place;
  if (command.payload_mode == PayloadMode::region)
    place = context_.origin.memory.resolve({command.local_region, command.local + operation.done}, bytes);
  const bool may_lend = bulk && bytes >= kShortestLoan && place &&
                        context_.lanes.layout().workers[context_.worker_index].supports_rndv_for(puts);
  const MemoryRegistration* registration = nullptr;
  for (;; seal()) {  // anything fits in a new frame, but that may take another lane
    if (!is_open() && !open_frame(bulk)) return false;
    registration = may_lend && open_->lane->link ? place->nic_registrations->on(open_->lane->rail) : nullptr;
    const std::uint64_t room = frame::padded(
        registration != nullptr ? sizeof(frame::RndvDescriptor) + registration->key().size() : bytes);
    const bool is_in_request = puts || registration != nullptr;
    if (fits(sizeof(Record) + (is_in_request ? room : 0) + kUpdateBytes, is_in_request ? 0 : room)) break;
  }

  const Record record{.action = puts ? Action::write : Action::read,
                      .is_relaxed = static_cast<std::uint8_t>(operation.is_relaxed),
                      .rank = command.rank,
                      .region = command.remote.region,
                      .bytes = bytes,
                      .offset = command.remote.offset + operation.done};
  std::uint64_t weight = bulk ? bytes : 0;
  if (registration != nullptr) {
    add_loan(operation, record, *place, *registration);
    weight /= kLoanDiscount;
  } else {
    add_data(operation, record, place ? &*place : nullptr);
  }
  if (place) context_.origin.count_gpu_bytes(*place, bytes, registration != nullptr);
  open_->bulk_weight += weight;
  bulk_weight_ += weight;
  operation.done += bytes;
  return true;
}

/// `place` is null unless the local side is a region.
void OutboundChannel::add_data(Operation& operation, const Record& record, const ResolvedAddress* place) {
  const Command& command = operation.command;
  const auto room = static_cast<std::uint32_t>(frame::padded(record.bytes));
  TxFrame& open = *open_;
  add_record(operation, record);
  if (record.action == Action::read) {
    const impl::Region region = place != nullptr ? command.local_region : impl::Region::none;
    open.landings.push_back({operation.ticket, {region, command.local + operation.done}, record.bytes});
    open.reply_bytes += room;
    return;
  }
  std::byte* payload = open.request.data() + open.request_bytes;
  store<std::uint64_t>(payload + room - 8, 0);  // the padding must not leak another job's bytes
  open.request_bytes += room;
  if (place != nullptr && !place->on_gpu && open.segment.bytes.empty() &&
      pays_to_skip_copy(command, record) && !context_.lanes.layout().no_zero_copy) {
    open.segment = {open.request_bytes - room,
                    {place->data, record.bytes},
                    context_.origin.memory.keep({command.local_region, command.local + operation.done})};
    operation.is_lent = true;
  } else if (place != nullptr) {
    open.copies = std::max(open.copies, context_.origin.memory.read(payload, *place, record.bytes));
  } else if (command.payload_mode == PayloadMode::staged) {
    std::memcpy(payload, context_.ring.staging(operation.ticket), record.bytes);
  } else {
    store(payload, command.local);
  }
}

void OutboundChannel::add_loan(Operation& operation, Record record, const ResolvedAddress& place,
                               const MemoryRegistration& registration) {
  const bool puts = record.action == Action::write;
  TxFrame& open = *open_;
  record.action = puts ? Action::pull : Action::push;
  record.is_fenced = std::exchange(operation.is_fenced, false) ? 1 : 0;
  add_record(operation, record);

  const std::string_view key = registration.key();
  const auto room = static_cast<std::uint32_t>(frame::padded(sizeof(frame::RndvDescriptor) + key.size()));
  std::byte* payload = open.request.data() + open.request_bytes;
  store<std::uint64_t>(payload + room - 8, 0);
  store(payload, frame::RndvDescriptor{registration.address_of(place.data), key.size()});
  std::memcpy(payload + sizeof(frame::RndvDescriptor), key.data(), key.size());
  open.request_bytes += room;

  (puts ? open.lent_out : open.lent_in) += record.bytes;
  open.fills_gpu |= !puts && place.on_gpu;
  open.lent.push_back(context_.origin.memory.keep(
      {operation.command.local_region, operation.command.local + operation.done}));
  operation.is_lent = true;
  loans_end_ = sealed_ + 1;
  context_.origin.traffic->peers[index(record.rank)].rma_bytes += record.bytes;
}

void OutboundChannel::emit_update(const Operation& operation) {
  const Command& command = operation.command;
  const bool fetches = command.opcode == Opcode::fetch;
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
  if (command.continues) ++open_->continuations;
  small_watch_.finish(operation.ticket, sealed_);
  if (command.payload_mode == PayloadMode::region) {
    bulk_watch_.finish(operation.ticket, sealed_);
    auto& answers = command.opcode == Opcode::put && !operation.is_lent ? open_->answer_when_sent
                                                                        : open_->answer_when_landed;
    if (command.awaited) answers.push_back(operation.ticket);
  } else if (command.opcode == Opcode::put ||
             (command.opcode == Opcode::fetch && command.remote.region != impl::Region::none)) {
    context_.ring.free_slot(operation.ticket);
  }
}

/// The pieces of a staged transfer become one record again, so that they take one copy into a GPU.
void OutboundChannel::add_record(const Operation& operation, const Record& record) {
  TxFrame& open = *open_;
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

bool OutboundChannel::fits(std::uint64_t request_bytes, std::uint64_t reply_bytes) const {
  return std::max(open_->request_bytes + request_bytes, open_->reply_bytes + reply_bytes) <= frame::kMaxBytes;
}

bool OutboundChannel::make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes) {
  if (is_open() && !fits(request_bytes, reply_bytes)) seal();
  return is_open() || open_frame(false);
}

bool OutboundChannel::open_frame(bool for_bulk) {
  if (sealed_ - retired_ == frame::kWindow ||
      !context_.lanes.limiter(context_.worker_index).try_admit(queue_ticket_, context_.lanes.is_throttled()))
    return false;
  Lane* lane = selector_.pick(for_bulk);
  if (lane == nullptr) return false;
  open_ = &flight(sealed_);
  open_->lane = lane;
  open_->request = context_.pool.take(frame::kMaxBytes);
  open_->request_bytes = open_->reply_bytes = sizeof(frame::Header);
  open_->last_record = 0;
  open_->bulk_weight = open_->lent_out = open_->lent_in = open_->copies = open_->continuations = 0;
  open_->fills_gpu = false;
  return true;
}

}  // namespace farheap::daemon
