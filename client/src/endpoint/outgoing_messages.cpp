#include "client/src/endpoint/outgoing_messages.hpp"

namespace farheap::client {

void OutgoingMessages::add(const std::shared_ptr<Send>& send) {
  send->position = waiting_.insert(waiting_.end(), send);
}

void OutgoingMessages::cancel(Send& send) {
  const Send::Stage stage = std::exchange(send.stage, Send::Stage::ending);
  if (stage == Send::Stage::ending) return;
  if (stage != Send::Stage::waiting)
    revocations_.emplace_back(RecordHeader{.kind = RecordHeader::Kind::revoke, .id = send.id});
  if (send.is_read_by_daemon) {
    draining_.emplace_back(stream_.session().next_ticket(), *send.position);
  } else {
    send.finish(cancellation());
  }
  if (stage == Send::Stage::offered) {
    offered_.erase(send.id);
  } else if (stage == Send::Stage::waiting) {
    waiting_.erase(send.position);
  } else {
    streaming_.erase(send.position);
  }
}

/// A grant for an unknown send is ignored, since it may have crossed that send's revocation.
void OutgoingMessages::read_grant(const RecordHeader& header) {
  check_protocol(header.bytes == header.count * sizeof(GrantSegment) &&
                 header.value < ByteStream::kClaimSlots);
  const auto segments = read_items<GrantSegment>(stream_, header);
  const auto offer = offered_.find(header.id);
  if (offer == offered_.end()) return;
  Send& send = *offer->second;
  std::uint64_t missing = send.parts.bytes();
  for (const GrantSegment& segment : segments) {
    check_protocol(segment.bytes > 0 && segment.bytes <= missing);
    missing -= segment.bytes;
  }
  check_protocol(missing == 0);
  send.segments.assign(segments.rbegin(), segments.rend());
  send.claim_slot = header.value;
  send.stage = Send::Stage::streaming;
  send.position = streaming_.insert(streaming_.end(), offer->second);
  offered_.erase(offer);
}

bool OutgoingMessages::write() {
  bool worked = write_queued(revocations_, stream_);
  while (revocations_.empty() && write_offer()) worked = true;
  while (!streaming_.empty() && write_next(streaming_.front())) worked = true;
  return worked;
}

bool OutgoingMessages::write_offer() {
  if (waiting_.empty() || !has_credit()) return false;
  const std::shared_ptr<Send> send = waiting_.front();
  const Parts& parts = send->parts;
  const bool is_eager = parts.bytes() <= kLongestSmallMessage && stream_.peer_takes_eager();
  const std::uint64_t data_bytes = is_eager ? parts.bytes() : 0;
  const RecordHeader header{.kind = is_eager ? RecordHeader::Kind::eager : RecordHeader::Kind::offer,
                            .count = static_cast<std::uint32_t>(parts.all().size()),
                            .id = offers_,
                            .value = send->tag,
                            .bytes = parts.all().size() * sizeof(std::uint64_t) + data_bytes};
  if (!stream_.can_write(sizeof header + header.bytes)) return false;

  Record record(header);
  std::byte* next = record.body();
  for (const LocalBuffer& part : parts.all()) {
    std::memcpy(next, &part.bytes, sizeof part.bytes);
    next += sizeof part.bytes;
  }
  parts.each(0, data_bytes, [&](const LocalBuffer& slice, std::uint64_t at) {
    LocalBuffer::on_host(next + at, slice.bytes).copy_from(slice);
  });
  const ByteStream::Commit commit = record.write_to(stream_);
  waiting_.pop_front();
  send->id = offers_++;
  send->stage = is_eager ? Send::Stage::ending : Send::Stage::offered;
  if (is_eager) {
    committed_.emplace_back(commit, send);
  } else {
    offered_[send->id] = send;
  }
  return true;
}

/// Writes the next record of the first send in `streaming_`.
bool OutgoingMessages::write_next(const std::shared_ptr<Send>& send) {
  if (!send->segments.empty() && !send->must_redirect) return write_slice(*send);
  const auto kind = send->must_redirect ? RecordHeader::Kind::redirected : RecordHeader::Kind::done;
  const Record record({.kind = kind, .id = send->id, .value = send->sent});
  if (!record.fits(stream_)) return false;
  const ByteStream::Commit commit = record.write_to(stream_);
  send->must_redirect = false;
  if (kind == RecordHeader::Kind::done) {
    send->stage = Send::Stage::ending;
    committed_.emplace_back(commit, send);
    streaming_.pop_front();
  }
  return true;
}

bool OutgoingMessages::write_slice(Send& send) {
  GrantSegment& segment = send.segments.back();
  const bool is_direct = segment.region != 0;
  LocalBuffer slice = memory_.refreshed(send.parts.at(send.sent, segment.bytes));
  if (!is_direct || !slice.is_exported()) slice.bytes = std::min(slice.bytes, ByteStream::kMostBytes);
  const bool fits = is_direct ? stream_.can_start() : stream_.can_write(sizeof(RecordHeader) + slice.bytes);
  if (!fits) return false;

  if (is_direct && !stream_.claim(send.claim_slot, send.id)) {
    send.segments = {{send.parts.bytes() - send.sent, 0, 0}};
    send.must_redirect = true;
    return true;
  }
  send.is_read_by_daemon |= slice.is_exported();
  if (is_direct) {
    stream_.session().put({static_cast<impl::Region>(segment.region), segment.offset}, slice);
  } else {
    const RecordHeader header{
        .kind = RecordHeader::Kind::piece, .id = send.id, .value = send.sent, .bytes = slice.bytes};
    stream_.write(LocalBuffer::on_host(&header, sizeof header));
    stream_.write(slice);
    stream_.commit();
  }
  send.sent += slice.bytes;
  segment.offset += slice.bytes;
  segment.bytes -= slice.bytes;
  if (segment.bytes == 0) send.segments.pop_back();
  return true;
}

bool OutgoingMessages::finish_delivered() {
  const std::size_t before = committed_.size() + draining_.size();
  while (!committed_.empty() && stream_.is_delivered(committed_.front().first)) {
    committed_.front().second->finish();
    committed_.pop_front();
  }
  while (!draining_.empty() && stream_.session().has_completed(draining_.front().first)) {
    draining_.front().second->finish(cancellation());
    draining_.pop_front();
  }
  return committed_.size() + draining_.size() != before;
}

bool OutgoingMessages::is_idle() const {
  return committed_.empty() && streaming_.empty() && draining_.empty() && revocations_.empty() &&
         (waiting_.empty() || !has_credit());
}

void OutgoingMessages::fail_all(const Failure& why) {
  for (const auto& send : waiting_) send->finish(why);
  for (const auto& [id, send] : offered_) send->finish(why);
  for (const auto& send : streaming_) send->finish(why);
  for (const auto& [commit, send] : committed_) send->finish(why);
  for (const auto& [ticket, send] : draining_) send->finish(cancellation());
}

}  // namespace farheap::client
