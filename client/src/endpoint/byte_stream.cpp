#include "client/src/endpoint/byte_stream.hpp"

namespace farheap::client {
namespace {

constexpr std::uint64_t claimed_mark(std::uint64_t id) { return 2 * id + 2; }
constexpr std::uint64_t revoked_mark(std::uint64_t id) { return 2 * id + 3; }

impl::Update on_peer_word(impl::Operator op, std::uint64_t offset, std::uint64_t operand) {
  return {op, 8, {impl::Region::host_heap, offset}, operand};
}

}  // namespace

/// Until the first commit is answered, the stream acts as if that commit had found an empty, sealed inbox.
ByteStream::ByteStream(std::shared_ptr<Session> session) : session_(std::move(session)) {
  own_word(kLastCommitFound) = kSealed;
}

impl::Update ByteStream::set(std::uint64_t offset, std::uint64_t value) {
  return on_peer_word(impl::Operator::set, offset, value);
}

impl::Update ByteStream::peer_wakeup() const {
  using SlotSet = EndpointPage::SlotSet;
  const std::size_t slot = (word(kOpened) - 1) % EndpointPage::kSlots;
  const std::uint64_t words = EndpointPage::kOffset + offsetof(EndpointPage, updated_slots);
  return on_peer_word(impl::Operator::bit_or, words + 8 * SlotSet::word_of(slot), SlotSet::bit_of(slot));
}

template <class Move>
void ByteStream::at_position(std::uint64_t position, const LocalBuffer& local, Move move) {
  const std::uint64_t head = std::min(local.bytes, kCapacity - position % kCapacity);
  if (head > 0) move(local.slice(0, head), kData + position % kCapacity);
  if (head < local.bytes) move(local.slice(head, local.bytes - head), kData);
}

void ByteStream::open(bool takes_eager) {
  session_->update(set(kOpened, session_->slot() + 1 + (takes_eager ? kTakesEager : 0)));
}

bool ByteStream::can_start() const { return session_->has_room(kMostBytes / impl::Ring::kStagingBytes + 16); }

bool ByteStream::can_write(std::uint64_t bytes) const {
  return written_ + bytes - word(kRead) <= kCapacity && can_start();
}

void ByteStream::write(const LocalBuffer& from) {
  at_position(written_, from, [this](const LocalBuffer& half, std::uint64_t offset) {
    session_->put({impl::Region::host_heap, offset}, half);
  });
  written_ += from.bytes;
}

ByteStream::Commit ByteStream::commit() {
  const Commit commit{committed_, written_};
  session_->fence();
  session_->start(
      {on_peer_word(impl::Operator::compare_swap, kWritten, commit.end), kLastCommitFound, commit.start},
      peer_wakeup());
  committed_ = written_;
  return commit;
}

/// A commit that found the word unsealed has succeeded, and so have all the commits before it.
bool ByteStream::is_delivered(const Commit& commit) const {
  if (commit.end <= word(kRead)) return true;
  const std::uint64_t found = word(kLastCommitFound);
  return (found & kSealed) != 0 ? commit.end <= (found & ~kSealed) : commit.start <= found;
}

std::uint64_t ByteStream::unread() const {
  const std::uint64_t bytes = (word(kWritten) & ~kSealed) - read_;
  if (bytes > kCapacity) throw Failure(Code::internal, "it has written past the end of its inbox");
  return bytes;
}

void ByteStream::peek(const LocalBuffer& to, std::uint64_t ahead) const {
  at_position(read_ + ahead, to, [this](const LocalBuffer& half, std::uint64_t offset) {
    half.copy_from(LocalBuffer::on_host(session_->inbox() + offset, half.bytes));
  });
}

void ByteStream::read(const LocalBuffer& to) {
  peek(to, 0);
  skip(to.bytes);
}

void ByteStream::seal() { own_word(kWritten).fetch_or(kSealed); }

bool ByteStream::has_reported(std::uint64_t received) const {
  return read_ - reported_read_ < kCapacity / 4 && received == reported_received_;
}

void ByteStream::report_read() {
  session_->update(set(kRead, read_));
  reported_read_ = read_;
}

bool ByteStream::report(std::uint64_t received) {
  if (has_reported(received) || !can_start()) return false;
  if (read_ - reported_read_ >= kCapacity / 4) report_read();
  if (received != reported_received_) {
    session_->update(set(kReceived, received));
    reported_received_ = received;
  }
  return true;
}

void ByteStream::wake_peer() { session_->update(peer_wakeup()); }

bool ByteStream::claim(std::uint64_t slot, std::uint64_t id) {
  return own_word(kClaims + 8 * slot).exchange(claimed_mark(id)) != revoked_mark(id);
}

impl::Ticket ByteStream::revoke(std::uint64_t slot, std::uint64_t id) {
  session_->start({set(kClaims + 8 * slot, revoked_mark(id)), kClaimsFound + 8 * slot});
  return session_->next_ticket();
}

bool ByteStream::was_claimed(std::uint64_t slot, std::uint64_t id) const {
  return word(kClaimsFound + 8 * slot) == claimed_mark(id);
}

void ByteStream::count_round() { own_word(kRounds).store(++rounds_, std::memory_order_relaxed); }

impl::Ticket ByteStream::fetch_rounds() {
  session_->start({on_peer_word(impl::Operator::add, kRounds, 0), kPeerRounds});
  return session_->next_ticket();
}

}  // namespace farheap::client
