// The frames of an outbound channel, from when they are opened until their commands are complete.
//
// Each frame passes five steps, and all frames pass each step in sequence:
// 1. It is opened, and a `FrameWriter` fills it with records.
// 2. It is closed, which gives it its header.
// 3. It is sent, once the GPU has copied any payloads into it.
// 4. Its reply is delivered: what the gets and fetches have read is copied to where they wanted it.
// 5. It is retired, once the GPU has finished those copies. That completes its commands in the ring.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/proxy/channel/outbound_context.hpp"
#include "daemon/proxy/link/lane_selector.hpp"
#include "daemon/proxy/link/time_slice.hpp"

namespace farheap::daemon {

/// How many bulk pieces a channel has in flight on one connection. That is enough to keep reading, sending
/// and delivering busy at once, and it is the most that a small command can wait behind.
inline constexpr std::uint64_t kPiecesInFlight = 6;
/// The same limit where several connections share the pieces. It leaves credit for small frames.
inline constexpr std::uint64_t kStripedPiecesInFlight = 12;
/// Bytes that travel by rendezvous count this many times less against the limits on what is in flight,
/// because a NIC moves them that much faster than a worker copies.
inline constexpr std::uint64_t kRndvDiscount = 4;

/// Where one result in a reply goes. If `local` has no region, that is the staging slot of `ticket`.
struct ReadTarget {
  Ticket ticket;
  impl::Address local;
  std::uint32_t bytes;
};

/// A request, and what must happen when it is sent and when its reply has come.
struct TxFrame {
  Lane* lane = nullptr;
  Buffer request;
  GatherSegment segment;  ///< The one payload, if any, that is sent from the origin's memory with no copy.
  Buffer reply;
  std::uint32_t request_bytes = 0;  ///< How much of `request` is filled.
  std::uint32_t reply_bytes = 0;    ///< The size that the reply must have.
  std::uint64_t continuations = 0;  ///< How many of `completes` are not the first command of their operation.
  std::uint64_t bulk_weight = 0;    ///< The bytes of its bulk pieces, after `kRndvDiscount`.
  std::uint64_t rndv_put_bytes = 0;  ///< The bytes that the target reads from the origin by RMA.
  std::uint64_t rndv_get_bytes = 0;  ///< The bytes that the target writes to the origin by RMA.
  bool rndv_writes_gpu = false;      ///< Whether the target writes any of them to GPU memory.
  RankMemory::Mark copies = 0;       ///< The GPU's last copy into the request, and later out of the reply.
  /// Keeps the memory of each rendezvous mapped, even if the rank releases it too early.
  std::vector<std::shared_ptr<void>> rndv_memory;
  std::vector<ReadTarget> read_targets;     ///< These are in the order of the results in the reply.
  std::vector<Ticket> answer_when_sent;     ///< Blocking puts whose source has been copied by then.
  std::vector<Ticket> answer_when_retired;  ///< Blocking gets, and blocking puts whose source is not copied.
  std::vector<Ticket> completes;            ///< The commands whose last record is in this frame.

  /// What the frame counts against the job's `InflightLimiter`.
  std::uint64_t weight() const {
    return request_bytes + reply_bytes + (rndv_put_bytes + rndv_get_bytes) / kRndvDiscount;
  }
};

/// Holds up to `frame::kWindow` frames, which is the credit that the target gives a channel.
class SendWindow {
 public:
  explicit SendWindow(const OutboundContext& context);

  /// Opens an empty frame on a lane that works, and returns it. Returns null while the window is full, the
  /// job has too much in flight, or no lane is open. The previous frame must have been closed.
  TxFrame* try_open(bool for_bulk);
  /// Gives the open frame its header. No record may be added to the frame afterwards.
  void close();
  /// The sequence number of the open frame.
  std::uint64_t open_sequence() const { return closed_; }
  /// Whether another bulk piece may start, if the open frame already has a bulk weight of `open_weight`.
  bool has_room_for_bulk(std::uint64_t open_weight) const;
  /// Whether a frame with only small commands should leave at once, instead of waiting for more of them.
  bool has_room_for_small_frame() const { return small_frames_ < kSmallFramesInFlight; }

  /// Sends the closed frames whose payloads are in place. Returns whether there were any.
  bool send_closed();
  /// Keeps a reply for `deliver_replies`, or drops it if it is a duplicate. Throws if it matches no request.
  void receive(std::uint64_t sequence, Buffer reply);
  /// Copies the results out of the replies, in sequence, until `slice` is over. Returns whether it did
  /// anything.
  bool deliver_replies(const TimeSlice& slice);
  /// Completes the commands of the frames whose results are in place. Returns whether there were any.
  bool retire_delivered();

  /// Chooses lanes again, after the origin's rails have changed.
  void replan() { selector_.replan(); }
  /// Whether every closed frame has been retired.
  bool idle() const { return retired_ == closed_; }
  /// Whether the target may still be doing RMA on the origin's memory for a closed frame.
  bool has_rndv_in_flight() const { return retired_ < rndv_end_; }

  /// These two time a sample of the operations until their frames are retired.
  LatencySampler& small_sampler() { return small_sampler_; }
  LatencySampler& bulk_sampler() { return bulk_sampler_; }

 private:
  /// With this many small frames unanswered, the next one waits and fills up. So a lone command never waits.
  static constexpr std::uint64_t kSmallFramesInFlight = 3;

  TxFrame& at(std::uint64_t sequence) { return frames_[sequence % frame::kWindow]; }
  /// Returns false if the slice ends first. The next call then goes on where this one stopped.
  bool deliver(TxFrame& answered, const TimeSlice& slice);
  void answer(std::vector<Ticket>& tickets);

  OutboundContext context_;
  LaneSelector selector_;
  InflightLimiter::QueueTicket queue_ticket_;
  std::array<TxFrame, frame::kWindow> frames_;
  // Each of these counts the frames that have passed a step, so retired_ <= delivered_ <= sent_ <= closed_.
  std::uint64_t retired_ = 0;
  std::uint64_t delivered_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t closed_ = 0;
  // How far `deliver` has come in the frame at `delivered_`.
  std::size_t next_target_ = 0;
  std::size_t reply_offset_ = sizeof(frame::Header);
  std::uint64_t rndv_end_ = 0;      // one more than the sequence number of the last frame with a rendezvous
  std::uint64_t bulk_weight_ = 0;   // of the frames that are closed and not yet retired
  std::uint64_t small_frames_ = 0;  // how many of those frames have no bulk piece
  LatencySampler small_sampler_;
  LatencySampler bulk_sampler_;
};

}  // namespace farheap::daemon
