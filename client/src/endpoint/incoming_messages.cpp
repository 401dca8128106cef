#include "client/src/endpoint/incoming_messages.hpp"

#include <algorithm>

namespace farheap::client {

IncomingMessages::IncomingMessages(MessageChannel& channel, ByteStream& stream, LocalMemory& memory,
                                   TagMatcher& matcher)
    : stream_(stream), memory_(memory), matcher_(matcher) {
  source_->channel = &channel;
  matcher_.connect(stream_.session().peer());
}

void IncomingMessages::read(const RecordHeader& header) {
  using Kind = RecordHeader::Kind;
  probe_.reset();
  matcher_.set_stalled(*source_, false);
  if (header.kind == Kind::offer || header.kind == Kind::eager) return read_offer(header);
  if (header.kind == Kind::piece) return read_piece(header);
  check_protocol(header.bytes == 0);
  if (header.kind == Kind::done) return read_done(header);
  if (header.kind == Kind::redirected) return read_redirected(header);
  check_protocol(header.kind == Kind::revoke);
  read_revoke(header);
}

void IncomingMessages::read_offer(const RecordHeader& header) {
  check_protocol(header.id == arrived_ && arrived_ - received_ < kMostUnreceived);
  ++arrived_;
  const auto message = std::make_shared<RxMessage>();
  message->source = source_;
  message->sender = stream_.session().peer();
  message->id = header.id;
  message->tag = header.value;
  message->sizes = read_items<std::uint64_t>(stream_, header);
  for (const std::uint64_t size : message->sizes)
    check_protocol(!__builtin_add_overflow(message->bytes, size, &message->bytes));
  const std::uint64_t data_bytes = header.bytes - header.count * sizeof(std::uint64_t);
  if (header.kind == RecordHeader::Kind::eager) {
    check_protocol(data_bytes == message->bytes && data_bytes <= kLongestSmallMessage);
    message->allocate();
    stream_.read(message->memory());
    message->stage = RxMessage::Stage::complete;
  } else {
    check_protocol(data_bytes == 0);
    incomplete_[header.id] = {message};
  }
  matcher_.deliver(message);
}

IncomingMessages::Incomplete& IncomingMessages::moving(std::uint64_t id) {
  const auto found = incomplete_.find(id);
  check_protocol(found != incomplete_.end() && found->second.message->stage == RxMessage::Stage::moving);
  return found->second;
}

void IncomingMessages::read_piece(const RecordHeader& header) {
  RxMessage& message = *moving(header.id).message;
  check_protocol(header.value <= message.bytes && header.bytes <= message.bytes - header.value);
  try {
    if (message.holder != nullptr) {
      message.holder->parts.each(
          header.value, header.bytes,
          [this](const LocalBuffer& slice, std::uint64_t at) { stream_.peek(slice, at); });
    }
  } catch (const Failure& failure) {
    matcher_.fail_holder(message, failure);
    if (message.holder != nullptr) message.loss = failure;
  }
  if (message.holder == nullptr && !message.loss)
    stream_.peek(message.memory().slice(header.value, header.bytes), 0);
  stream_.skip(header.bytes);
  message.filled = header.value + header.bytes;
}

void IncomingMessages::read_redirected(const RecordHeader& header) {
  const std::shared_ptr<RxMessage> message = moving(header.id).message;
  check_protocol(header.value <= message->bytes);
  message->filled = header.value;
  end_direct(*message);
  matcher_.update(message);
}

void IncomingMessages::read_done(const RecordHeader& header) {
  moving(header.id);
  const std::shared_ptr<RxMessage> message = retire(header.id);
  message->filled = message->bytes;
  message->stage = RxMessage::Stage::complete;
  matcher_.update(message);
}

void IncomingMessages::read_revoke(const RecordHeader& header) {
  check_protocol(incomplete_.contains(header.id));
  const std::shared_ptr<RxMessage> message = retire(header.id);
  count_received(*message);
  matcher_.drop(message);
}

std::shared_ptr<RxMessage> IncomingMessages::retire(std::uint64_t id) {
  Incomplete retired = std::move(incomplete_.extract(id).mapped());
  if (retired.message->stage == RxMessage::Stage::moving) --moving_;
  if (retired.claim_slot) freed_claim_slots_.push_back(*retired.claim_slot);
  end_direct(*retired.message);
  return std::move(retired.message);
}

void IncomingMessages::end_direct(RxMessage& message) {
  message.is_direct = false;
  to_revoke_.erase(message.id);
  revoking_.erase(message.id);
  claimed_.erase(message.id);
}

void IncomingMessages::count_received(RxMessage& message) {
  if (!message.is_counted) ++received_;
  message.is_counted = true;
}

std::optional<std::uint64_t> IncomingMessages::take_claim_slot() {
  if (freed_claim_slots_.empty() && first_unused_claim_slot_ < ByteStream::kClaimSlots)
    return first_unused_claim_slot_++;
  if (freed_claim_slots_.empty()) return std::nullopt;
  const std::uint64_t slot = freed_claim_slots_.back();
  freed_claim_slots_.pop_back();
  return slot;
}

void IncomingMessages::grant(RxMessage& message) {
  std::vector<GrantSegment> segments;
  if (message.holder != nullptr) {
    message.holder->parts.each(0, message.bytes, [&](const LocalBuffer& described, std::uint64_t) {
      const LocalBuffer slice = memory_.refreshed(described);
      segments.push_back(
          {slice.bytes, static_cast<std::uint64_t>(slice.exported.region), slice.exported.offset});
    });
  }
  std::optional<std::uint64_t>& slot = incomplete_.at(message.id).claim_slot;
  if (std::ranges::any_of(segments, [](const GrantSegment& segment) { return segment.region != 0; }))
    slot = take_claim_slot();
  if (!slot) segments.assign(message.bytes > 0 ? 1 : 0, {message.bytes, 0, 0});

  const auto bytes = std::as_bytes(std::span(segments));
  Record& record = grants_.emplace_back(RecordHeader{.kind = RecordHeader::Kind::grant,
                                                     .count = static_cast<std::uint32_t>(segments.size()),
                                                     .id = message.id,
                                                     .value = slot.value_or(0),
                                                     .bytes = bytes.size()});
  std::ranges::copy(bytes, record.body());
  message.is_direct = slot.has_value();
  message.stage = RxMessage::Stage::moving;
  ++moving_;
}

void IncomingMessages::revoke_grant(const RxMessage& message) {
  if (!revoking_.contains(message.id) && !claimed_.contains(message.id)) to_revoke_.insert(message.id);
}

bool IncomingMessages::follow_revocations() {
  bool worked = false;
  while (!to_revoke_.empty() && stream_.can_start()) {
    const std::uint64_t id = to_revoke_.extract(to_revoke_.begin()).value();
    revoking_[id] = stream_.revoke(incomplete_.at(id).claim_slot.value_or(0), id);
    worked = true;
  }
  while (!revoking_.empty() && stream_.session().has_completed(revoking_.begin()->second)) {
    const std::uint64_t id = revoking_.extract(revoking_.begin()).key();
    const Incomplete revoked = incomplete_.at(id);
    if (stream_.was_claimed(revoked.claim_slot.value_or(0), id)) {
      claimed_.insert(id);
    } else {
      end_direct(*revoked.message);
      matcher_.update(revoked.message);
    }
    worked = true;
  }
  return worked;
}

/// A sender that has stalled needs no probing, since its next record shows that it runs again.
void IncomingMessages::watch_sender() {
  if (moving_ == 0 || (source_->is_stalled && claimed_.empty())) return;
  probe_.tick(stream_);
  if (probe_.is_stalled()) matcher_.set_stalled(*source_, true);
  if (probe_.is_stopped() && !claimed_.empty()) {
    throw Failure(Code::peer_lost,
                  "it stopped running in the middle of a message into exported memory that was then needed");
  }
}

/// A sender that has used up its credit sleeps. That can happen only after it has sent `kMostUnreceived`
/// messages more than had been received when it was last woken.
bool IncomingMessages::must_wake_sender() const {
  return received_ > received_at_wake_ && arrived_ >= received_at_wake_ + kMostUnreceived;
}

bool IncomingMessages::write() {
  bool worked = write_queued(grants_, stream_);
  worked |= stream_.report(received_);
  if (must_wake_sender() && stream_.has_reported(received_) && stream_.can_start()) {
    stream_.wake_peer();
    received_at_wake_ = received_;
  }
  worked |= follow_revocations();
  watch_sender();
  return worked;
}

bool IncomingMessages::is_idle() const {
  return stream_.has_reported(received_) && !must_wake_sender() && grants_.empty() && to_revoke_.empty() &&
         revoking_.empty() && claimed_.empty() && (moving_ == 0 || source_->is_stalled);
}

void IncomingMessages::disconnect(const Failure& why) {
  while (!incomplete_.empty()) matcher_.drop(retire(incomplete_.begin()->first));
  matcher_.disconnect(stream_.session().peer(), *source_, why);
}

}  // namespace farheap::client
