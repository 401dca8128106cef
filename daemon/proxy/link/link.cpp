#include "daemon/proxy/link/link.hpp"

#include "common/failure.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {
namespace {

/// The `sequence` of a ping holds its serial in the low bits, and the number of the copy from this bit
/// upwards.
constexpr int kCopyAt = 56;

}  // namespace

void Link::send(Buffer frame, const GatherSegment& segment) {
  is_used_ = true;
  if (!connect()) has_dropped_ = true;
  if (!segment.bytes.empty() && connection_ && refused_.empty() && connection_->try_send_iov(frame, segment))
    return;
  segment.copy_into(frame);
  offer(std::move(frame));
}

void Link::try_start(const std::shared_ptr<Rma>& transfer) {
  is_used_ = true;
  if (connect()) connection_->try_start(transfer);
}

void Link::offer(Buffer frame) {
  if (!connect()) return;
  if (refused_.empty() && connection_->try_send(frame)) return;
  if (refused_.empty()) last_taken_ = last_retry_ = Clock::now();
  refused_.push(std::move(frame));
}

bool Link::connect() {
  try {
    if (!connection_ && nic_.is_up && !is_retired_) connection_ = nic_.transport->connect(far_address_);
  } catch (const Failure& failure) {
    last_failure_ = failure.what();
  }
  return connection_ != nullptr;
}

Link::Serial Link::ping() {
  is_used_ = false;
  ++pings_;
  offer(make_control_frame(frame::Kind::ping, pings_, nic_.address));
  for (std::size_t io_thread = 0; io_thread < io_threads(); ++io_thread)
    connection_->send_on_io_thread(
        io_thread, make_control_frame(frame::Kind::ping, pings_ | (io_thread + 1) << kCopyAt, nic_.address));
  if (!connection_) lost_ = answered_ = pings_;
  return pings_;
}

void Link::pong(std::uint64_t sequence) {
  last_busy_ = Clock::now();
  offer(make_control_frame(frame::Kind::pong, sequence, {}));
}

void Link::on_pong(std::uint64_t sequence) {
  const Serial serial = sequence % (Serial{1} << kCopyAt);
  const std::size_t copy = sequence >> kCopyAt;
  if (serial > pings_ || copy > io_threads()) return;
  copies_answered_.resize(1 + io_threads());
  copies_answered_[copy] = std::max(copies_answered_[copy], serial);
  if (const Serial by_all = std::ranges::min(copies_answered_); by_all > answered_) {
    answered_ = by_all;
    note_activity();
  }
}

Buffer Link::make_control_frame(frame::Kind kind, std::uint64_t sequence, std::string_view payload) const {
  frame::Header header = ping_header_;
  header.kind = kind;
  header.sequence = sequence;
  Buffer frame = pool_.take(sizeof header + payload.size());
  store(frame.data(), header);
  payload.copy(reinterpret_cast<char*>(frame.data() + sizeof header), payload.size());
  return frame;
}

/// If nobody listens at the peer's address, each retry is a new attempt to connect, so the retries become
/// rarer.
std::optional<Clock::time_point> Link::retry_time() const {
  if (refused_.empty()) return std::nullopt;
  return last_retry_ + (last_retry_ - last_taken_) / 8;
}

bool Link::retry(Clock::time_point now) {
  if (refused_.empty() || now < retry_time()) return false;
  last_retry_ = now;
  const std::size_t before = refused_.size();
  while (!refused_.empty() && connection_->try_send(refused_.front())) refused_.pop();
  if (refused_.size() == before) return false;
  last_taken_ = now;
  return true;
}

void Link::tick(bool is_wanted, Clock::time_point now) {
  if (is_wanted) last_busy_ = now;
  if (connection_ && is_waiting()) ++silent_ticks_;
  if (needs_ticks(is_wanted) && refused_.empty()) ping();
}

void Link::reset(Duration tick_period) {
  if (!nic_.is_up) {
    last_failure_ = "its NIC is down";
  } else if (silent_ticks_ >= kSilentTicks) {
    last_failure_ = cat("nothing has come over it for ", format_duration(kSilentTicks * tick_period));
  } else if (connection_) {
    last_failure_ = connection_->failure().empty() ? "its peer has restarted" : connection_->failure();
  }
  connection_.reset();
  refused_ = {};
  lost_ = answered_ = pings_;
  is_used_ = has_dropped_ = false;
  silent_ticks_ = 0;
}

}  // namespace farheap::daemon
