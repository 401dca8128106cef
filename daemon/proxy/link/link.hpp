// The connection between one NIC of this worker and one NIC of another worker, and whether it works.
//
// Neither UCX nor libfabric reliably reports a cut. So a link sends a ping after it has carried anything, and
// breaks if it then receives nothing for too long. A broken link connects again when it is next pinged. A
// copy of each ping goes through each I/O thread, and the ping counts as answered once all copies are.
#pragma once

#include <memory>
#include <string>

#include "common/units.hpp"
#include "daemon/proxy/link/queue.hpp"
#include "proto/frame.hpp"
#include "transports/transport.hpp"

namespace farheap::daemon {

using frame::Rail;

/// One worker's access to one NIC of its own node.
struct LocalNic {
  Transport* transport = nullptr;  ///< This is null until the NIC has been up.
  std::string address;
  bool is_up = false;
};

/// All jobs of the worker share a link. It connects on first use.
class Link {
 public:
  /// Numbers the pings of a link. 0 counts as answered.
  using Serial = std::uint64_t;
  /// A link that waits for this many ticks without an answer is broken. The heartbeat limit is five ticks, so
  /// the loss of a whole node is noticed first, and is reported as such.
  static constexpr int kSilentTicks = 8;

  /// `ping_header` has the fields that the link's pings and pongs have in common.
  Link(const LocalNic& local_nic, BufferPool& pool, const frame::Header& ping_header, std::string far_address)
      : nic_(local_nic), pool_(pool), ping_header_(ping_header), far_address_(std::move(far_address)) {}

  /// Sends a frame, or queues it if the transport has no room. If the link cannot connect, it drops the frame
  /// and becomes broken.
  void send(Buffer frame, const GatherSegment& segment = {});
  /// Starts the RMA, or leaves it waiting if that is not possible at present.
  void try_start(const std::shared_ptr<Rma>& transfer);
  /// Call this when a job's frame has arrived or RMA has completed, which proves that the link works.
  void note_activity() { silent_ticks_ = 0; }

  /// Sends a ping, and returns its number.
  Serial ping();
  /// Answers the ping whose header had that `sequence`.
  void pong(std::uint64_t sequence);
  /// Records the answer to one copy of a ping.
  void on_pong(std::uint64_t sequence);
  /// Whether that ping or a later one has been answered, and the link has not been reset since.
  bool has_answered(Serial serial) const { return answered_ >= serial && answered_ > lost_; }

  /// Offers the queued frames to the transport again. Returns whether it took any.
  bool retry(Clock::time_point now);
  /// When `retry` is next due, if it is.
  std::optional<Clock::time_point> retry_time() const;
  /// Counts a tick of silence and sends a ping, where those are due. `is_wanted` says that a job has a lane
  /// on the link.
  void tick(bool is_wanted, Clock::time_point now);
  /// Whether the worker must wake for the next tick on this link's account.
  bool needs_ticks(bool is_wanted) const {
    return (connection_ && (is_used_ || is_waiting())) || (is_wanted && answered_ == lost_);
  }

  /// Whether frames may have been lost. The link must then be reset.
  bool is_broken() const {
    return has_dropped_ ||
           (connection_ && (!nic_.is_up || silent_ticks_ >= kSilentTicks || !connection_->failure().empty()));
  }
  /// Closes the connection, drops the queued frames, and keeps the cause for `last_failure`.
  void reset(Duration tick_period);
  /// Keeps the link from ever connecting again. Call this when another worker has taken over the remote
  /// address, because a transport allows only one connection to each address.
  void retire() { is_retired_ = true; }
  const std::string& last_failure() const { return last_failure_; }

  std::size_t io_threads() const { return connection_ ? connection_->io_threads() : 0; }
  const std::string& far_address() const { return far_address_; }
  Clock::time_point last_busy() const { return last_busy_; }

 private:
  bool connect();
  Buffer make_control_frame(frame::Kind kind, std::uint64_t sequence, std::string_view payload) const;
  void offer(Buffer frame);
  bool is_waiting() const { return answered_ < pings_ || !refused_.empty(); }

  const LocalNic& nic_;
  BufferPool& pool_;
  frame::Header ping_header_;
  std::string far_address_;
  std::unique_ptr<TransportConnection> connection_;
  Queue<Buffer> refused_;
  Clock::time_point
      last_taken_;  // When the transport last took a frame that it had refused, or began to refuse.
  Clock::time_point last_retry_;
  Clock::time_point last_busy_ = Clock::now();
  Serial pings_ = 0;
  Serial answered_ = 0;
  std::vector<Serial> copies_answered_;  // by connection, with the primary first
  Serial lost_ = 0;                      // the last ping of a connection that broke
  bool is_used_ = false;                 // since the last ping
  bool has_dropped_ = false;             // a frame, for want of a connection
  bool is_retired_ = false;
  int silent_ticks_ = 0;
  std::string last_failure_;
};

}  // namespace farheap::daemon
