// The sending half of a channel. A channel carries the commands of one ring to one worker.
//
// The target applies frames in sequence, so the order of operations is decided here. Small commands keep
// their order. A bulk transfer goes out a piece at a time, and small commands pass it unless a fence stands
// between them. A `FrameWriter` turns the commands into records, and a `SendWindow` sends and completes the
// frames.
#pragma once

#include <cstddef>
#include <utility>

#include "daemon/proxy/channel/frame_writer.hpp"
#include "daemon/proxy/channel/send_window.hpp"
#include "daemon/proxy/link/queue.hpp"

namespace farheap::daemon {

/// Decides in which order commands go into frames, and holds those that must wait in a backlog.
class OutboundChannel {
 public:
  explicit OutboundChannel(const OutboundContext& context);

  /// Takes a command that `validate_command` has accepted. Its records are sent by a later `progress`.
  /// It may also take up to `most_similar` of the commands that follow it in the ring, and returns how many.
  std::size_t submit(Ticket ticket, const impl::Command& command, std::size_t most_similar);
  /// No command that is submitted after this call takes effect before one that was submitted before it.
  void fence();
  /// Takes a reply, for a later `progress` to deliver. Throws if it matches no request.
  void receive(std::uint64_t sequence, Buffer reply) { window_.receive(sequence, std::move(reply)); }
  /// Delivers replies, completes commands, and sends what it can. Returns whether it did anything. If
  /// `more_follow`, the ring has further commands, which a short frame may wait for.
  bool progress(const TimeSlice& slice, bool more_follow);
  /// Chooses lanes again, after the origin's rails have changed.
  void replan() { window_.replan(); }

  /// Whether every command that was submitted is complete.
  bool idle() const { return window_.idle() && !writer_.has_open_frame() && backlog_.empty(); }
  /// How many commands are waiting to go into frames.
  std::size_t backlog() const { return backlog_.size(); }
  /// Whether the target may be doing RMA on the origin's memory.
  bool has_rndv_in_flight() const { return window_.has_rndv_in_flight() || writer_.has_open_rndv(); }

 private:
  void count(Ticket ticket, const impl::Command& command);
  void write_or_defer(Ticket ticket, impl::Command command);
  bool drain_backlog(const TimeSlice& slice);

  RingReader& ring_;
  Traffic& traffic_;
  Traffic::Peer* traffic_by_rank_;
  SendWindow window_;
  FrameWriter writer_;
  Queue<PendingCommand> backlog_;
  std::size_t unpassable_ = 0;       // No new command may pass this many at the front of the backlog.
  std::size_t counted_backlog_ = 0;  // This many in the backlog have been counted as deferred.
  std::uint64_t fences_ = 0;
};

// These two are here so that the most frequent command stays in registers on its way to a frame.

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

inline std::size_t OutboundChannel::submit(Ticket ticket, const impl::Command& command,
                                           std::size_t most_similar) {
  count(ticket, command);
  const bool is_lone_value = command.payload_mode == impl::PayloadMode::immediate && command.bytes > 0 &&
                             command.update.op == Operator::none && !command.continues;
  const std::size_t values =
      is_lone_value && unpassable_ == 0 ? writer_.write_values(ticket, command, fences_, most_similar) : 0;
  if (values == 0) write_or_defer(ticket, command);
  if (values <= 1) return 0;
  Traffic::Peer& peer = traffic_by_rank_[index(command.rank)];
  peer.operations += values - 1;
  peer.put_bytes += (values - 1) * command.bytes;
  return values - 1;
}

}  // namespace farheap::daemon
