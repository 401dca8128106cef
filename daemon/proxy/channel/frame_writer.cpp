#include "daemon/proxy/channel/frame_writer.hpp"

#include <cstring>
#include <optional>
#include <string_view>

namespace farheap::daemon {
namespace {

using frame::Action;
using frame::Record;
using impl::Command;
using impl::Opcode;
using impl::PayloadMode;

/// A shorter last piece is copied. If it were GPU memory, UCX would copy it through the driver on the
/// worker's thread.
constexpr std::uint32_t kShortestRndv = 4096;
/// The size of an update's record with its payload.
constexpr std::uint64_t kUpdateBytes = sizeof(Record) + sizeof(frame::Operands);

/// A blocking put that is copied can return before it has arrived, and so keeps its link busy with the next
/// put. That is worth more than saving the copy, unless the put is longer than all that can be in flight.
bool prefers_zero_copy(const Command& command, const Record& record) {
  return record.bytes > impl::kLongestSmallTransfer &&
         (!command.awaited || command.bytes > kStripedPiecesInFlight * frame::kPieceBytes);
}

/// Where the next piece of the command starts on the origin's side.
impl::Address next_local_address(const PendingCommand& pending) {
  return {pending.command.local_region, pending.command.local + pending.written};
}

}  // namespace

bool FrameWriter::write(PendingCommand& pending) {
  const Command& command = pending.command;
  while (pending.written < command.bytes) {
    if (!write_piece(pending)) return false;
  }
  // After a piece this cannot fail, because each piece leaves room for an update.
  if (!make_room(kUpdateBytes, command.opcode == Opcode::fetch ? 8 : 0)) return false;
  if (command.update.op != Operator::none) write_update(pending);
  finish(pending);
  return true;
}

bool FrameWriter::write_piece(PendingCommand& pending) {
  const Command& command = pending.command;
  const auto bytes = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(command.bytes - pending.written, frame::kPieceBytes));
  const bool puts = command.opcode == Opcode::put;
  const bool bulk = is_bulk(command);
  if (bulk) {
    const std::uint64_t open_weight = open_ != nullptr ? open_->bulk_weight : 0;
    if (!window_.has_room_for_bulk(open_weight)) return false;
    if (open_weight >= frame::kPieceBytes) close();
  }

  std::optional<ResolvedAddress> place;
  if (command.payload_mode == PayloadMode::region)
    place = context_.origin.memory.resolve(next_local_address(pending), bytes);
  const bool may_use_rndv =
      bulk && bytes >= kShortestRndv && place && context_.target().supports_rndv_for(puts);

  // Any piece fits in a new frame. But that frame may take another lane, whose NIC has another registration.
  const MemoryRegistration* registration = nullptr;
  while (true) {
    if (open_ == nullptr && !open_frame(bulk)) return false;
    registration =
        may_use_rndv && open_->lane->link ? place->nic_registrations->on(open_->lane->rail) : nullptr;
    const std::uint64_t room = frame::padded(
        registration != nullptr ? sizeof(frame::RndvDescriptor) + registration->key().size() : bytes);
    const bool is_in_request = puts || registration != nullptr;
    if (fits(sizeof(Record) + (is_in_request ? room : 0) + kUpdateBytes, is_in_request ? 0 : room)) break;
    close();
  }

  const Record record{.action = puts ? Action::write : Action::read,
                      .rank = command.rank,
                      .region = command.remote.region,
                      .bytes = bytes,
                      .offset = command.remote.offset + pending.written};
  std::uint64_t weight = bulk ? bytes : 0;
  if (registration != nullptr) {
    write_rndv(pending, record, *place, *registration);
    weight /= kRndvDiscount;
  } else {
    write_data(pending, record, place ? &*place : nullptr);
  }
  if (place) context_.origin.count_gpu_bytes(*place, bytes, registration != nullptr);
  open_->bulk_weight += weight;
  pending.written += bytes;
  return true;
}

/// Writes a piece whose data travels in the request or in the reply. `place` is null unless the local side is
/// in a region.
void FrameWriter::write_data(PendingCommand& pending, const Record& record, const ResolvedAddress* place) {
  const Command& command = pending.command;
  const auto room = static_cast<std::uint32_t>(frame::padded(record.bytes));
  TxFrame& open = *open_;
  write_record(pending, record);
  if (record.action == Action::read) {
    const impl::Region region = place != nullptr ? command.local_region : impl::Region::none;
    open.read_targets.push_back({pending.ticket, {region, command.local + pending.written}, record.bytes});
    open.reply_bytes += room;
    return;
  }
  std::byte* payload = open.request.data() + open.request_bytes;
  store<std::uint64_t>(payload + room - 8, 0);  // The padding must not leak another job's bytes.
  open.request_bytes += room;
  if (place != nullptr && !place->on_gpu && open.segment.bytes.empty() &&
      prefers_zero_copy(command, record) && !context_.lanes.layout().no_zero_copy) {
    open.segment = {open.request_bytes - room,
                    {place->data, record.bytes},
                    context_.origin.memory.keep(next_local_address(pending))};
    pending.is_zero_copy = true;
  } else if (place != nullptr) {
    open.copies = std::max(open.copies, context_.origin.memory.read(payload, *place, record.bytes));
  } else if (command.payload_mode == PayloadMode::staged) {
    streaming_copy(payload, context_.ring.staging(pending.ticket), record.bytes);
  } else {
    store(payload, command.local);
  }
}

/// Writes a piece whose data the target moves by RMA.
void FrameWriter::write_rndv(PendingCommand& pending, Record record, const ResolvedAddress& place,
                             const MemoryRegistration& registration) {
  const bool puts = record.action == Action::write;
  TxFrame& open = *open_;
  record.action = puts ? Action::pull : Action::push;
  write_record(pending, record);

  const std::string_view key = registration.key();
  const auto room = static_cast<std::uint32_t>(frame::padded(sizeof(frame::RndvDescriptor) + key.size()));
  std::byte* payload = open.request.data() + open.request_bytes;
  store<std::uint64_t>(payload + room - 8, 0);
  store(payload, frame::RndvDescriptor{registration.address_of(place.data), key.size()});
  std::memcpy(payload + sizeof(frame::RndvDescriptor), key.data(), key.size());
  open.request_bytes += room;

  if (puts) {
    open.rndv_put_bytes += record.bytes;
  } else {
    open.rndv_get_bytes += record.bytes;
    open.rndv_writes_gpu |= place.on_gpu;
  }
  open.rndv_memory.push_back(context_.origin.memory.keep(next_local_address(pending)));
  pending.is_zero_copy = true;
  context_.origin.traffic->peers[index(record.rank)].rma_bytes += record.bytes;
}

void FrameWriter::write_update(const PendingCommand& pending) {
  const Command& command = pending.command;
  const bool fetches = command.opcode == Opcode::fetch;
  write_record(pending, {.action = fetches ? Action::fetch : Action::update,
                         .op = command.update.op,
                         .rank = command.rank,
                         .region = command.update.word.region,
                         .bytes = command.update.width,
                         .offset = command.update.word.offset});
  store(open_->request.data() + open_->request_bytes, frame::Operands{command.update.operand, command.local});
  open_->request_bytes += sizeof(frame::Operands);
  if (!fetches) return;
  open_->read_targets.push_back({pending.ticket, command.remote, command.update.width});
  open_->reply_bytes += 8;
}

/// The commands of one staged transfer are merged into one record, so that they take one copy into a GPU.
void FrameWriter::write_record(const PendingCommand& pending, Record record) {
  TxFrame& open = *open_;
  record.is_fenced = pass_fences(pending.fences);
  const bool follows = pending.command.continues && last_record_ != 0 && last_ticket_ + 1 == pending.ticket;
  last_ticket_ = pending.ticket;
  if (follows && record.is_fenced == 0 && (record.action == Action::write || record.action == Action::read)) {
    auto last = load<Record>(open.request.data() + last_record_);
    if (last.action == record.action && last.rank == record.rank && last.region == record.region &&
        last.offset + last.bytes == record.offset && last.bytes % 8 == 0) {
      last.bytes += record.bytes;
      store(open.request.data() + last_record_, last);
      return;
    }
  }
  prefetch_for_writing(open.request.data() + open.request_bytes + kPrefetchBytes);
  last_record_ = open.request_bytes;
  store(open.request.data() + open.request_bytes, record);
  open.request_bytes += sizeof record;
}

/// Arranges for the command's answer and completion, once its last record is in the open frame.
void FrameWriter::finish(const PendingCommand& pending) {
  const Command& command = pending.command;
  open_->completes.push_back(pending.ticket);
  if (command.continues) ++open_->continuations;
  window_.small_sampler().finish(pending.ticket, window_.open_sequence());
  if (command.payload_mode == PayloadMode::region) {
    window_.bulk_sampler().finish(pending.ticket, window_.open_sequence());
    const bool is_copied_put = command.opcode == Opcode::put && !pending.is_zero_copy;
    std::vector<Ticket>& answers = is_copied_put ? open_->answer_when_sent : open_->answer_when_retired;
    if (command.awaited) answers.push_back(pending.ticket);
  } else if (command.opcode == Opcode::put ||
             (command.opcode == Opcode::fetch && command.remote.region != impl::Region::none)) {
    context_.ring.free_slot(pending.ticket);  // No result will come back to its staging slot.
  }
}

bool FrameWriter::make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes) {
  if (open_ != nullptr && !fits(request_bytes, reply_bytes)) close();
  return open_ != nullptr || open_frame(false);
}

bool FrameWriter::open_frame(bool for_bulk) {
  open_ = window_.try_open(for_bulk);
  last_record_ = 0;
  return open_ != nullptr;
}

}  // namespace farheap::daemon
