// The connection between one NIC of this worker and one of another, and whether it works.
//
// Neither library reliably reports a cut, so a link asks for an echo after it has carried anything, and
// breaks if it then hears nothing for too long. A link that has broken connects again when it is next probed.
// A probe goes over each of the link's strands too, and counts as echoed once all its copies are.
#pragma once

#include <memory>
#include <string>

#include "common/units.hpp"
#include "daemon/proxy/link/queue.hpp"
#include "proto/frame.hpp"
#include "transports/transport.hpp"

namespace farheap::daemon {

using frame::Rail;

/// One NIC as one worker has it.
struct LocalNic {
  Transport* transport = nullptr;  ///< null until the NIC has been up
  std::string address;
  bool is_up = false;
};

class Link {
 public:
  /// Counts probes. 0 has always been echoed.
  using Serial = std::uint64_t;
  /// Ticks come five times within the heartbeat limit, so the loss of a whole node is reported as that first.
  static constexpr int kSilentTicks = 8;

  /// `ping_header` is what the link's probes and echoes have in common.
  Link(const LocalNic& local_nic, BufferPool& pool, const frame::Header& ping_header, std::string far_address)
      : nic_(local_nic), pool_(pool), ping_header_(ping_header), far_address_(std::move(far_address)) {}

  /// Queues what the transport pushes back.
  void send(Buffer frame, const GatherSegment& segment = {});
  void try_start(const std::shared_ptr<Rma>& transfer);
  /// A job's frame has arrived, or a transfer has completed.
  void note_activity() { silent_ticks_ = 0; }

  Serial ping();
  /// `sequence` is a probe's, as in its header.
  void pong(std::uint64_t sequence);
  void on_pong(std::uint64_t sequence);
  /// Whether the link has worked since that probe.
  bool has_answered(Serial serial) const { return answered_ >= serial && answered_ > lost_; }

  /// Offers the queued frames again. Returns whether any was taken.
  bool retry(Clock::time_point now);
  /// When `retry` is next due, if it is.
  std::optional<Clock::time_point> retry_time() const;
  /// `is_wanted` says that a job is waiting for it or may use it.
  void tick(bool is_wanted, Clock::time_point now);
  bool needs_ticks(bool is_wanted) const {
    return (connection_ && (is_used_ || is_waiting())) || (is_wanted && answered_ == lost_);
  }

  bool is_broken() const {
    return has_dropped_ ||
           (connection_ && (!nic_.is_up || silent_ticks_ >= kSilentTicks || !connection_->failure().empty()));
  }
  /// Gives the connection up, and keeps the cause.
  void reset(Duration tick_period);
  /// Another station has the far address now, and a transport takes one endpoint for each. So the link never
  /// connects again, whoever still holds it.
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
      last_taken_;  // when the transport last took a frame that it had refused, or began to refuse
  Clock::time_point last_retry_;
  Clock::time_point last_busy_ = Clock::now();
  Serial pings_ = 0;
  Serial answered_ = 0;
  std::vector<Serial> copies_answered_;  // the first is the one that takes no strand
  Serial lost_ = 0;                      // the last probe of a connection that broke
  bool is_used_ = false;                 // since the last probe
  bool has_dropped_ = false;             // a frame, for want of a connection
  bool is_retired_ = false;
  int silent_ticks_ = 0;
  std::string last_failure_;
};

}  // namespace farheap::daemon
