#include "daemon/proxy/channel/receive_window.hpp"

#include <utility>

namespace farheap::daemon {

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

void ReceiveWindow::answer() {
  RxFrame& done = at(answered_);
  frame::Header header = context_.header;
  header.sequence = answered_;
  header.sender_rail = done.lane->rail;
  store(done.reply.data(), header);
  context_.lanes.count(*done.lane, {.sent_bytes = done.reply.size(), .received_bytes = done.request.size()});
  done.request = {};
  context_.lanes.send_reply(*done.lane, std::move(done.reply));
  ++answered_;
}

}  // namespace farheap::daemon
