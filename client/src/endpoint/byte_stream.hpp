// Two streams of bytes, one in each direction, over a session between two endpoints. Each side has an inbox,
// which is a ring buffer in its own memory. A writer puts bytes into the peer's inbox, and then commits them
// by advancing a word there. No call here ever waits.
//
// A commit is a compare-and-swap, and a reader that gives up its inbox seals that same word. So the bytes
// that a writer sees as delivered are exactly those that the reader will read, whatever happens to the
// daemons.
#pragma once

#include "client/src/endpoint/session.hpp"

namespace farheap::client {

/// It runs under the progress engine's lock. The functions that start a command throw if the session fails.
class ByteStream {
 public:
  /// The most bytes that may be written between two commits.
  static constexpr std::uint64_t kMostBytes = 256 * kKiB;
  /// How many messages of one session can be on their way straight into exported memory.
  static constexpr std::uint64_t kClaimSlots = 512;

  /// The range of the stream that one commit has added.
  struct Commit {
    std::uint64_t start;
    std::uint64_t end;
  };

  explicit ByteStream(std::shared_ptr<Session> session);

  Session& session() const { return *session_; }
  const std::shared_ptr<Session>& shared_session() const { return session_; }

  /// Tells the peer that it may write, and whether its small messages may come with their data.
  void open(bool takes_eager);
  /// Nothing may be written before this is true, since the peer's process might never get its inbox.
  bool is_peer_open() const { return word(kOpened) != 0; }
  bool peer_takes_eager() const { return (word(kOpened) & kTakesEager) != 0; }

  /// Returns whether the session's ring has room for the commands that `kMostBytes` need.
  bool can_start() const;
  /// Returns whether that many bytes fit into both the peer's inbox and the session's ring.
  bool can_write(std::uint64_t bytes) const;
  /// Starts to put the bytes into the peer's inbox. Call it only if `can_write` is true.
  void write(const LocalBuffer& from);
  /// Makes the written bytes visible to the peer, after every earlier put has arrived.
  Commit commit();
  /// Returns true once it is certain that the peer will read the commit's bytes.
  bool is_delivered(const Commit& commit) const;

  bool has_unread() const { return (word(kWritten) & ~kSealed) != read_; }
  /// Returns how many committed bytes are unread. Throws if the peer claims more than the inbox holds.
  std::uint64_t unread() const;
  /// Copies unread bytes without consuming them, starting `ahead` bytes after the next one.
  void peek(const LocalBuffer& to, std::uint64_t ahead) const;
  void skip(std::uint64_t bytes) { read_ += bytes; }
  /// Copies and consumes as many bytes as `to` holds. That many must be unread.
  void read(const LocalBuffer& to);
  /// Makes every later commit of the peer fail.
  void seal();

  /// Tells the peer how much has been read, and how many of its messages have been received. Returns false if
  /// there was nothing to tell, or no room in the ring.
  bool report(std::uint64_t received);
  /// Tells the peer exactly how much has been read. Call it only if `can_start` is true.
  void report_read();
  bool has_read_any() const { return read_ > 0; }
  /// Returns whether `report` has nothing to tell.
  bool has_reported(std::uint64_t received) const;
  /// How many of this side's messages the peer has reported as received.
  std::uint64_t peer_received() const { return word(kReceived); }
  /// Makes the peer's progress engine look at this session, although nothing has been committed.
  void wake_peer();

  /// An endpoint numbers the sessions on which it sends. It gives the peer that number, the epoch, before its
  /// first message.
  void announce_epoch(std::uint64_t epoch) { session_->update(set(kEpoch, epoch)); }
  std::uint64_t peer_epoch() const { return word(kEpoch); }

  // A sender claims a grant before each put into the receiver's exports, and the receiver may revoke the
  // grant. Both swap one word in the sender's inbox, so the receiver needs no help from the sender's process.
  /// Claims the grant for the message `id`. Returns false if it has been revoked since the last call.
  bool claim(std::uint64_t slot, std::uint64_t id);
  /// Starts to revoke the grant for the message `id`.
  impl::Ticket revoke(std::uint64_t slot, std::uint64_t id);
  /// Returns whether the sender had claimed the grant first. The ticket from `revoke` must have completed.
  bool was_claimed(std::uint64_t slot, std::uint64_t id) const;

  /// Counts a round of the progress engine, so that the peer can tell whether this process is running.
  void count_round();
  /// Starts to read the peer's count. `peer_rounds` has it once the returned ticket has completed.
  impl::Ticket fetch_rounds();
  std::uint64_t peer_rounds() const { return word(kPeerRounds); }

 private:
  // These are offsets in an inbox. The peer writes the first five.
  static constexpr std::uint64_t kWritten = 0;
  static constexpr std::uint64_t kRead = 128;  // how much of this side's stream the peer has read
  static constexpr std::uint64_t kReceived = 256;
  static constexpr std::uint64_t kOpened = 384;  // the peer's slot plus one, and perhaps `kTakesEager`
  static constexpr std::uint64_t kEpoch = 392;
  // This side's daemon writes the results of fetches here.
  static constexpr std::uint64_t kLastCommitFound = 512;
  static constexpr std::uint64_t kPeerRounds = 520;
  static constexpr std::uint64_t kClaimsFound = 4 * kKiB;
  // This side writes these, and the peer fetches them.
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
  /// Calls `move` with `local` and its offset in the inbox, or with each of two halves if the ring wraps.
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
