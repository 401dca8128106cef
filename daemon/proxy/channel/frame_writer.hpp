// Turns the commands of an outbound channel into records, in the order in which it is given them.
//
// It also chooses how each piece of a transfer travels. A piece is normally copied into its frame. A bulk
// piece whose memory is registered with the NIC goes by rendezvous: its record holds an address and a key,
// and the target does RMA. A bulk piece of host memory that cannot do that may be a zero-copy segment of its
// frame.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>

#include "daemon/proxy/channel/send_window.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

/// A bulk transfer goes out a piece at a time, and small commands may pass it.
inline bool is_bulk(const impl::Command& command) { return command.bytes > impl::kLongestSmallTransfer; }

/// A command that has left its ring, and whose records are not all in frames yet.
struct PendingCommand {
  Ticket ticket;
  impl::Command command;
  bool is_fenced;   ///< A fence stands between this bulk transfer and the ones before it.
  bool is_relaxed;  ///< This value may reach memory before the relaxed values that precede it.
  bool is_zero_copy =
      false;  ///< A piece was not copied, so the local side is in use until the reply has come.
  std::uint64_t written = 0;  ///< How many of the command's bytes are already in frames.
};

/// Fills one frame of a `SendWindow` at a time, and opens and seals frames as it needs.
class FrameWriter {
 public:
  /// `window` outlives the writer, and has no other writer.
  FrameWriter(const OutboundContext& context, SendWindow& window) : context_(context), window_(window) {}
  FrameWriter(const FrameWriter&) = delete;
  FrameWriter& operator=(const FrameWriter&) = delete;

  /// Writes the remaining records of `pending`. Returns false if the window runs out of room first. The call
  /// can then be repeated, and goes on where it stopped.
  bool write(PendingCommand& pending);
  /// Does what `write` would for a put of one inline value with no signal, which is the most frequent
  /// command. Returns false, and does nothing, unless a frame is open and has room.
  bool try_write_value(Ticket ticket, const impl::Command& command, bool is_relaxed);
  /// Seals the open frame, unless it has only small commands and enough such frames are already in flight.
  void flush() {
    if (open_ != nullptr && (open_->bulk_weight > 0 || window_.has_room_for_small_frame())) seal();
  }

  bool has_open_frame() const { return open_ != nullptr; }
  /// Whether the open frame has a rendezvous record.
  bool has_open_rndv() const { return open_ != nullptr && !open_->rndv_memory.empty(); }

 private:
  // Those of these that return a bool return false when the window has no room.
  bool write_piece(PendingCommand& pending);
  bool make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes);
  bool open_frame(bool for_bulk);
  void write_data(PendingCommand& pending, const frame::Record& record, const ResolvedAddress* place);
  void write_rndv(PendingCommand& pending, frame::Record record, const ResolvedAddress& place,
                  const MemoryRegistration& registration);
  void write_update(const PendingCommand& pending);
  void write_record(const PendingCommand& pending, const frame::Record& record);
  void finish(const PendingCommand& pending);

  bool fits(std::uint64_t request_bytes, std::uint64_t reply_bytes) const {
    return std::max(open_->request_bytes + request_bytes, open_->reply_bytes + reply_bytes) <=
           frame::kMaxBytes;
  }
  void seal() {
    window_.seal();
    open_ = nullptr;
  }

  OutboundContext context_;
  SendWindow& window_;
  TxFrame* open_ = nullptr;
  std::uint32_t last_record_ = 0;  // the offset of the open frame's last record, or 0 if it has none
  Ticket last_ticket_ = 0;         // the command that the last record belongs to
};

// This is in the header so that it is inlined into `OutboundChannel::submit`.
inline bool FrameWriter::try_write_value(Ticket ticket, const impl::Command& command, bool is_relaxed) {
  if (open_ == nullptr || !fits(frame::kValueBytes, 0)) return false;
  TxFrame& open = *open_;
  std::byte* record = open.request.data() + open.request_bytes;
  last_record_ = open.request_bytes;
  last_ticket_ = ticket;
  open.request_bytes += frame::kValueBytes;
  open.completes.push_back(ticket);
  window_.small_sampler().finish(ticket, window_.open_sequence());
  new (record) frame::Record{.action = frame::Action::write,
                             .is_relaxed = static_cast<std::uint8_t>(is_relaxed),
                             .rank = command.rank,
                             .region = command.remote.region,
                             .bytes = static_cast<std::uint32_t>(command.bytes),
                             .offset = command.remote.offset};
  store(record + sizeof(frame::Record), command.local);
  context_.ring.free_slot(ticket);
  return true;
}

}  // namespace farheap::daemon
