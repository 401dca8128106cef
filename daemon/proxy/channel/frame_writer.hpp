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
#include <utility>

#include "daemon/proxy/channel/send_window.hpp"
#include "daemon/proxy/link/streaming_copy.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

/// A bulk transfer goes out a piece at a time, and small commands may pass it.
inline bool is_bulk(const impl::Command& command) { return command.bytes > impl::kLongestSmallTransfer; }

/// A command that has left its ring, and whose records are not all in frames yet.
struct PendingCommand {
  Ticket ticket;
  impl::Command command;
  std::uint64_t fences;  ///< How many fences its channel had been given before it.
  /// A piece was not copied, so the local side is in use until the reply has come.
  bool is_zero_copy = false;
  std::uint64_t written = 0;  ///< How many of the command's bytes are already in frames.
};

/// Fills one frame of a `SendWindow` at a time, and opens and closes frames as it needs.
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
  /// command. Then it takes up to `most_similar` commands from the ring that put other values to the same
  /// region, and writes those too. Returns how many it has written in all, which is 0 unless a frame is open
  /// and has room.
  std::size_t write_values(Ticket ticket, const impl::Command& command, std::uint64_t fences,
                           std::size_t most_similar);
  /// Closes the open frame, unless it has only small commands and does better to wait for more. That is so if
  /// enough such frames are in flight, or if one is and the frame is short and `more_follow`.
  void flush(bool more_follow) {
    if (open_ == nullptr) return;
    const bool can_grow = more_follow && !window_.idle() && open_->request_bytes < kShortFrameBytes &&
                          open_->reply_bytes == sizeof(frame::Header);
    if (open_->bulk_weight > 0 || (window_.has_room_for_small_frame() && !can_grow)) close();
  }

  bool has_open_frame() const { return open_ != nullptr; }
  /// Whether the open frame has a rendezvous record.
  bool has_open_rndv() const { return open_ != nullptr && !open_->rndv_memory.empty(); }

 private:
  /// The calls that send a frame and receive its reply take as long as copying this much.
  static constexpr std::uint32_t kShortFrameBytes = 64 * kKiB;

  // Those of these that return a bool return false when the window has no room.
  bool write_piece(PendingCommand& pending);
  bool make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes);
  bool open_frame(bool for_bulk);
  void write_data(PendingCommand& pending, const frame::Record& record, const ResolvedAddress* place);
  void write_rndv(PendingCommand& pending, frame::Record record, const ResolvedAddress& place,
                  const MemoryRegistration& registration);
  void write_update(const PendingCommand& pending);
  void write_record(const PendingCommand& pending, frame::Record record);
  void finish(const PendingCommand& pending);

  bool fits(std::uint64_t request_bytes, std::uint64_t reply_bytes) const {
    return std::max(open_->request_bytes + request_bytes, open_->reply_bytes + reply_bytes) <=
           frame::kMaxBytes;
  }
  /// Returns `Record::is_fenced` for the next record, whose command follows that many fences.
  std::uint8_t pass_fences(std::uint64_t fences) { return std::exchange(fences_, fences) != fences ? 1 : 0; }
  void close() {
    window_.close();
    open_ = nullptr;
  }

  OutboundContext context_;
  SendWindow& window_;
  TxFrame* open_ = nullptr;
  std::uint32_t last_record_ = 0;  // the offset of the open frame's last record, or 0 if it has none
  Ticket last_ticket_ = 0;         // the command that the last record belongs to
  std::uint64_t fences_ = 0;       // how many fences that command follows
};

// This is in the header so that it is inlined into `OutboundChannel::submit`.
inline std::size_t FrameWriter::write_values(Ticket ticket, const impl::Command& command,
                                             std::uint64_t fences, std::size_t most_similar) {
  if (open_ == nullptr || !fits(frame::kValueBytes, 0)) return 0;
  TxFrame& open = *open_;
  std::byte* next = open.request.data() + open.request_bytes;
  frame::Record record{.action = frame::Action::write,
                       .is_fenced = pass_fences(fences),
                       .rank = command.rank,
                       .region = command.remote.region,
                       .bytes = static_cast<std::uint32_t>(command.bytes)};
  const auto write_value = [&](Ticket taken, std::uint64_t offset, std::uint64_t value) {
    prefetch_for_writing(next + kPrefetchBytes);
    (new (next) frame::Record(record))->offset = offset;
    store(next + sizeof record, value);
    next += frame::kValueBytes;
    open.completes.push_back(taken);
  };
  write_value(ticket, command.remote.offset, command.local);
  window_.small_sampler().finish(ticket, window_.open_sequence());
  context_.ring.free_slot(ticket);

  record.is_fenced = 0;
  const std::size_t room = (frame::kMaxBytes - open.request_bytes) / frame::kValueBytes - 1;
  std::size_t count = 1;
  if (most_similar > 0)
    count += context_.ring.take_similar(command, std::min(most_similar, room), write_value);
  open.request_bytes += static_cast<std::uint32_t>(count * frame::kValueBytes);
  last_record_ = open.request_bytes - frame::kValueBytes;
  last_ticket_ = ticket + count - 1;
  return count;
}

}  // namespace farheap::daemon
