#include "daemon/proxy/channel/receive_window.hpp"

#include <chrono>
#include <utility>

namespace farheap::daemon {
namespace {

/// About as long as a kernel takes to react to a signal.
constexpr Duration kAckDelay = std::chrono::microseconds(2);

}  // namespace

void ReceiveWindow::receive(const frame::Header& header, Buffer request, Lane& lane) {
  if (header.sequence < answered_) return;  // It is a duplicate.
  if (header.sequence - answered_ >= frame::kWindow)
    throw_bad_frame(context_.origin, "a frame that it had no credit for");
  RxFrame& slot = at(header.sequence);
  if (slot.request) return;  // It is a duplicate.
  if (header.reply_bytes < sizeof header || header.reply_bytes > frame::kMaxBytes)
    throw_bad_frame(context_.origin, "a frame whose reply has an impossible size");
  slot.lane = &lane;
  slot.request = std::move(request);
  slot.reply = context_.pool.take(header.reply_bytes);
  slot.records = RecordReader(slot.request, slot.reply, context_.origin);
}

bool ReceiveWindow::try_answer() {
  RxFrame& done = at(answered_);
  if (delays_ack(done)) return false;
  ack_due_.reset();

  frame::Header header = context_.header;
  header.sequence = answered_;
  header.sender_rail = done.lane->rail;
  store(done.reply.data(), header);
  context_.lanes.count(*done.lane, {.sent_bytes = done.reply.size(), .received_bytes = done.request.size()});
  done.request = {};
  context_.lanes.send(*done.lane, std::move(done.reply));
  ++answered_;
  return true;
}

/// A kernel that has been signalled often issues a command at once, and that command would wait while the
/// worker sends the reply. So if no other reply is waiting, this one is delayed to let the command go first.
bool ReceiveWindow::delays_ack(const RxFrame& done) {
  if (!done.may_signal_kernel || answered_ + 1 != applied_) return false;
  const Clock::time_point now = Clock::now();
  if (!ack_due_) ack_due_ = now + kAckDelay;
  return now < *ack_due_;
}

}  // namespace farheap::daemon
