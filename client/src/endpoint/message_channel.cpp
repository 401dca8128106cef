#include "client/src/endpoint/message_channel.hpp"

#include "client/src/endpoint/progress_engine.hpp"

namespace farheap::client {
namespace {

/// The limit for one round, so that a busy peer delays neither other peers nor a caller.
constexpr int kMostRecordsRead = 64;

}  // namespace

MessageChannel::MessageChannel(ProgressEngine& engine, std::shared_ptr<Session> session, bool takes_eager)
    : engine_(engine),
      stream_(std::move(session)),
      incoming_(*this, stream_, engine.memory(), engine.matcher()),
      outgoing_(stream_, engine.memory()),
      takes_eager_(takes_eager) {}

bool MessageChannel::progress() {
  bool worked = false;
  if (check()) {
    try {
      stream_.count_round();
      for (int records = 0; records < kMostRecordsRead && read_record(); ++records) worked = true;
      worked |= write();
      worked |= outgoing_.finish_delivered();
    } catch (const Failure& failure) {
      close(failure);
    }
  }
  if (state_ != State::closing || !session().has_ended()) return worked;
  const Failure cause = session().failure();
  const Failure why(cause.code(), "lost peer ", hex(peer()), ": ", cause.what());
  state_ = State::over;
  outgoing_.fail_all(why);
  incoming_.disconnect(why);
  return true;
}

bool MessageChannel::check() {
  if (state_ == State::open && session().has_failed()) drain_inbox();
  return state_ == State::open;
}

void MessageChannel::close(const Failure& why) {
  if (state_ != State::open) return;
  stream_.session().close(why);
  drain_inbox();
}

/// No send of the peer succeeds after the inbox is sealed, so none can be overtaken by a send on a later
/// session.
void MessageChannel::drain_inbox() {
  state_ = State::closing;
  stream_.seal();
  try {
    while (read_record()) continue;
  } catch (const Failure& failure) {
    stream_.session().close(failure);
  }
  outgoing_.finish_delivered();
}

bool MessageChannel::read_record() {
  if (!is_readable_) return false;
  is_readable_ = false;  // if anything throws, nobody knows where the next record starts
  const std::uint64_t unread = stream_.unread();
  if (unread > 0) {
    RecordHeader header;
    check_protocol(unread >= sizeof header);
    stream_.read(LocalBuffer::on_host(&header, sizeof header));
    if (header.version != RecordHeader::kVersion) {
      throw Failure(Code::incompatible, "its messages are of version ", header.version,
                    " and ours of version ", RecordHeader::kVersion, "; upgrade the older libfarheap");
    }
    check_protocol(header.bytes <= unread - sizeof header && header.count <= kMostParts);
    if (header.kind == RecordHeader::Kind::grant) {
      outgoing_.read_grant(header);
    } else {
      if (!incoming_.has_read_any()) engine_.close_earlier_than(*this);
      incoming_.read(header);
    }
  }
  is_readable_ = true;
  return unread > 0;
}

bool MessageChannel::write() {
  if ((must_open_ || must_announce_epoch_) && !stream_.can_start()) return false;
  if (must_open_) stream_.open(takes_eager_);
  if (must_announce_epoch_) stream_.announce_epoch(epoch_);
  must_open_ = false;
  must_announce_epoch_ = false;
  if (!stream_.is_peer_open()) return false;
  const bool has_answered = incoming_.write();
  return outgoing_.write() || has_answered;
}

/// A session that ends marks its doorbell slot, so a channel that is closing needs no rounds either.
bool MessageChannel::is_idle() const {
  if (state_ != State::open) return true;
  return !must_open_ && stream_.is_peer_open() && !stream_.has_unread() && incoming_.is_idle() &&
         outgoing_.is_idle();
}

void MessageChannel::send(const std::shared_ptr<Send>& send) {
  if (epoch_ == 0) {
    epoch_ = engine_.next_epoch();
    must_announce_epoch_ = true;
  }
  send->channel = this;
  outgoing_.add(send);
  engine_.schedule(*this);
}

void MessageChannel::cancel(Send& send) {
  outgoing_.cancel(send);
  engine_.schedule(*this);
}

void MessageChannel::take_eager() {
  takes_eager_ = true;
  must_open_ = true;
  engine_.schedule(*this);
}

std::function<bool()> MessageChannel::confirm_deliveries() {
  try {
    if (state_ == State::open && stream_.has_read_any() && stream_.can_start()) {
      stream_.report_read();
      return [session = stream_.shared_session(), end = session().next_ticket()] {
        return session->has_completed(end) || session->has_failed();
      };
    }
  } catch (const Failure& failure) {
    close(failure);
  }
  return [] { return true; };
}

void MessageChannel::count_received(RxMessage& message) {
  incoming_.count_received(message);
  engine_.schedule(*this);
}

void MessageChannel::grant(RxMessage& message) {
  incoming_.grant(message);
  engine_.schedule(*this);
}

void MessageChannel::revoke_grant(const RxMessage& message) {
  incoming_.revoke_grant(message);
  engine_.schedule(*this);
}

}  // namespace farheap::client
