// Two streams of bytes, one each way, over a tie between endpoints. Each side puts into the other's inbox,
// which is a ring, and then commits by moving a word there. Nothing here ever waits.
//
// A commit is a compare-and-swap, and a reader that gives up its inbox seals that same word. So a writer
// learns of exactly those bytes as delivered that the reader will read, whatever becomes of the daemons.
#pragma once

#include "client/src/endpoint/session.hpp"

namespace farheap::client {

class ByteStream {
 public:
  /// The most that is written between two commits.
  static constexpr std::uint64_t kMostBytes = 256 * kKiB;
  /// How many messages of one connection can be on their way straight into exported memory.
  static constexpr std::uint64_t kClaimSlots = 512;

  /// What one commit has added to the stream.
  struct Commit {
    std::uint64_t start;
    std::uint64_t end;
  };

  explicit ByteStream(std::shared_ptr<Session> session);

  Session& session() const { return *session_; }

  /// Tells the other side that it may write, and whether small messages may come with their data.
  void open(bool takes_eager);
  /// Nothing may be written before this holds: the other process might never get its inbox.
  bool is_peer_open() const { return word(kOpened) != 0; }
  bool peer_takes_eager() const { return (word(kOpened) & kTakesEager) != 0; }

  /// Whether the tie's own ring can take the commands for `kMostBytes`.
  bool can_start() const;
  bool can_write(std::uint64_t bytes) const;
  void write(const LocalBuffer& from);
  /// Shows the other side what has been written, once all that was put before has landed.
  Commit commit();
  bool is_delivered(const Commit& commit) const;

  bool has_unread() const { return (word(kWritten) & ~kSealed) != read_; }
  /// Throws if the other side claims more than there can be.
  std::uint64_t unread() const;
  /// Copies unread bytes, which start that far `ahead`, and leaves them unread.
  void peek(const LocalBuffer& to, std::uint64_t ahead) const;
  void skip(std::uint64_t bytes) { read_ += bytes; }
  void read(const LocalBuffer& to);
  /// No later commit of the other side's succeeds.
  void seal();

  /// Tells the other side what has been read, and how many of its messages have been received. Returns
  /// whether there was news.
  bool report(std::uint64_t received);
  bool has_reported(std::uint64_t received) const;
  std::uint64_t peer_received() const { return word(kReceived); }
  /// Has the other side look at this connection, though nothing has been committed.
  void wake_peer();

  /// A sender numbers the connections on which it sends, and gives the number before its first message.
  void announce_epoch(std::uint64_t epoch) { session_->update(set(kEpoch, epoch)); }
  std::uint64_t peer_epoch() const { return word(kEpoch); }

  // A sender claims a grant before each put into the receiver's exports, and the receiver may revoke the
  // grant. Both swap one word in the sender's inbox, so the receiver needs no help from the sender's process.
  /// Returns false if the grant for message `id` has been revoked since the last call.
  bool claim(std::uint64_t slot, std::uint64_t id);
  /// `was_claimed` has the answer once the returned ticket has completed.
  impl::Ticket revoke(std::uint64_t slot, std::uint64_t id);
  bool was_claimed(std::uint64_t slot, std::uint64_t id) const;

  /// Counts this side's rounds of work, so that the other side can tell whether this process runs.
  void count_round();
  /// `peer_rounds` has the answer once the returned ticket has completed.
  impl::Ticket fetch_rounds();
  std::uint64_t peer_rounds() const { return word(kPeerRounds); }

 private:
  // Offsets in an inbox. The other side writes these.
  static constexpr std::uint64_t kWritten = 0;
  static constexpr std::uint64_t kRead = 128;  // of what this side has written
  static constexpr std::uint64_t kReceived = 256;
  static constexpr std::uint64_t kOpened = 384;  // one more than its slot, and perhaps `kTakesEager`
  static constexpr std::uint64_t kEpoch = 392;
  // This side's daemon writes the results of fetches here.
  static constexpr std::uint64_t kLastCommitFound = 512;
  static constexpr std::uint64_t kPeerRounds = 520;
  static constexpr std::uint64_t kClaimsFound = 4 * kKiB;
  // This side writes these, and the other side fetches them.
  static constexpr std::uint64_t kRounds = 640;
  static constexpr std::uint64_t kClaims = kClaimsFound + 8 * kClaimSlots;

  static constexpr std::uint64_t kData = kClaims + 8 * kClaimSlots;
  static constexpr std::uint64_t kCapacity = kInboxBytes - kData;

  static constexpr std::uint64_t kSealed = std::uint64_t{1} << 63U;
  static constexpr std::uint64_t kTakesEager = std::uint64_t{1} << 32U;

  std::atomic_ref<std::uint64_t> own_word(std::uint64_t offset) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(session_->inbox() + offset));
  }
  /// Pairs with the daemon's update of the word, which comes after the data.
  std::uint64_t word(std::uint64_t offset) const { return own_word(offset).load(std::memory_order_acquire); }
  static impl::Update set(std::uint64_t offset, std::uint64_t value);
  impl::Update peer_wakeup() const;
  /// Calls `move` for `local`, or for its halves where the ring wraps, with their offset in the inbox.
  template <class Move>
  static void at_position(std::uint64_t position, const LocalBuffer& local, Move move);

  std::shared_ptr<Session> session_;
  std::uint64_t written_ = 0;
  std::uint64_t committed_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t reported_read_ = 0;
  std::uint64_t reported_received_ = 0;
  std::uint64_t rounds_ = 0;
};

}  // namespace farheap::client
