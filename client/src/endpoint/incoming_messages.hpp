// The receiving half of a message channel. It tracks each message from its first record until it is complete.
#pragma once

#include <set>

#include "client/src/endpoint/sender_probe.hpp"
#include "client/src/endpoint/tag_matcher.hpp"

namespace farheap::client {

/// It runs under the progress engine's lock.
class IncomingMessages {
 public:
  /// Tells `matcher` that the peer is connected. All four must outlive this object.
  IncomingMessages(MessageChannel& channel, ByteStream& stream, LocalMemory& memory, TagMatcher& matcher);

  /// Reads the rest of any record other than a grant. Throws if the peer has broken the protocol.
  void read(const RecordHeader& header);
  bool has_read_any() const { return arrived_ > 0; }

  /// Counts the message as received, which gives its sender credit for another. It counts only once.
  void count_received(RxMessage& message);
  /// Asks the sender for the data. That goes to the buffers of the message's holder, if it has one, and
  /// otherwise to the message's own memory.
  void grant(RxMessage& message);
  /// Starts to stop the sender's puts into the holder's buffers. The rest of the data then comes in pieces.
  void revoke_grant(const RxMessage& message);

  /// Writes the grants, credit and revocations that are due, and returns whether it did anything. Throws if a
  /// sender that has stopped running keeps a receive from ending.
  bool write();
  /// Returns true if only a new record or a receive can give it work.
  bool is_idle() const;
  /// Drops the messages that are incomplete. The session must have ended.
  void disconnect(const Failure& why);

 private:
  struct Incomplete {
    std::shared_ptr<RxMessage> message;
    std::optional<std::uint64_t> claim_slot = {};
  };

  Incomplete& moving(std::uint64_t id);
  void read_offer(const RecordHeader& header);
  void read_piece(const RecordHeader& header);
  void read_redirected(const RecordHeader& header);
  void read_done(const RecordHeader& header);
  void read_revoke(const RecordHeader& header);
  /// Forgets a message that is complete, or never will be.
  std::shared_ptr<RxMessage> retire(std::uint64_t id);
  void end_direct(RxMessage& message);
  std::optional<std::uint64_t> take_claim_slot();
  bool follow_revocations();
  void watch_sender();
  bool must_wake_sender() const;

  ByteStream& stream_;
  LocalMemory& memory_;
  TagMatcher& matcher_;
  std::shared_ptr<MessageSource> source_ = std::make_shared<MessageSource>();
  std::uint64_t arrived_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t received_at_wake_ = 0;

  std::map<std::uint64_t, Incomplete> incomplete_;  // by id
  std::size_t moving_ = 0;                          // how many of those have been granted
  std::deque<Record> grants_;
  std::vector<std::uint64_t> freed_claim_slots_;
  std::uint64_t first_unused_claim_slot_ = 0;

  // These three hold the ids of the messages whose direct puts are being stopped, one for each stage.
  std::set<std::uint64_t> to_revoke_;
  std::map<std::uint64_t, impl::Ticket> revoking_;
  std::set<std::uint64_t> claimed_;  // the sender had begun, so only it can say where it has stopped
  SenderProbe probe_;
};

}  // namespace farheap::client
