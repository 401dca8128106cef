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
  void submit(Ticket ticket, const impl::Command& command);
  /// No command that is submitted after this call takes effect before one that was submitted before it.
  void fence();
  /// Takes a reply, for a later `progress` to deliver. Throws if it matches no request.
  void receive(const frame::Header& header, Buffer reply) { window_.receive(header, std::move(reply)); }
  /// Delivers replies, completes commands, and sends what it can. Returns whether it did anything.
  bool progress(const TimeSlice& slice);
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
  bool drain_backlog(const TimeSlice& slice);

  RingReader& ring_;
  Traffic& traffic_;
  Traffic::Peer* traffic_by_rank_;
  SendWindow window_;
  FrameWriter writer_;
  Queue<PendingCommand> backlog_;
  std::size_t unpassable_ = 0;       // No new command may pass this many at the front of the backlog.
  std::size_t counted_backlog_ = 0;  // This many in the backlog have been counted as deferred.
  bool has_fenced_ = false;          // A fence has come since the last bulk transfer.
  bool follows_relaxed_ = false;     // The last command was a relaxed value, and no fence has come since.
};

}  // namespace farheap::daemon
