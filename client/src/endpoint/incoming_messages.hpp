// The messages that one conversation brings, from their first record until they are complete.
#pragma once

#include <set>

#include "client/src/endpoint/sender_probe.hpp"
#include "client/src/endpoint/tag_matcher.hpp"

namespace farheap::client {

class IncomingMessages {
 public:
  IncomingMessages(MessageChannel& channel, ByteStream& stream, LocalMemory& memory, TagMatcher& matcher);

  /// For any record but a grant.
  void read(const RecordHeader& header);
  bool has_read_any() const { return arrived_ > 0; }

  void count_received(RxMessage& message);
  /// Asks for the data, which goes to the holder's buffers, or else to the message's own memory.
  void grant(RxMessage& message);
  /// Stops the puts into the holder's buffers. The rest of the data then comes in pieces.
  void revoke_grant(const RxMessage& message);

  /// Returns whether it did anything. Throws if a sender that has stopped keeps a receive from ending.
  bool write();
  /// Whether only a record or a receive can give it work.
  bool is_idle() const;
  /// Drops the messages that are incomplete. The daemon must have finished with the tie.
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
  std::size_t moving_ = 0;                          // those of them that have been granted
  std::deque<Record> grants_;
  std::vector<std::uint64_t> freed_claim_slots_;
  std::uint64_t first_unused_claim_slot_ = 0;

  // The ids of the messages whose direct puts are being stopped, by how far that has come.
  std::set<std::uint64_t> to_revoke_;
  std::map<std::uint64_t, impl::Ticket> revoking_;
  std::set<std::uint64_t> claimed_;  // the sender had begun, so only it can say where it has stopped
  SenderProbe probe_;
};

}  // namespace farheap::client
