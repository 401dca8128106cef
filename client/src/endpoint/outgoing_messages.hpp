// The sending half of a message channel. A send succeeds once its last record has been delivered. The flow
// control is by credit: at most `kMostUnreceived` messages may wait at the receiver.
#pragma once

#include "client/src/endpoint/requests.hpp"

namespace farheap::client {

/// It runs under the progress engine's lock.
class OutgoingMessages {
 public:
  OutgoingMessages(ByteStream& stream, LocalMemory& memory) : stream_(stream), memory_(memory) {}

  /// Queues the send behind the earlier ones.
  void add(const std::shared_ptr<Send>& send);
  /// Cancels the send, unless its last record has been written. It ends once the daemon cannot read its
  /// memory.
  void cancel(Send& send);
  /// Reads the rest of a grant, and lets that send's data flow. Throws if the peer has broken the protocol.
  void read_grant(const RecordHeader& header);

  /// Writes as many records as fit, and returns whether it did anything.
  bool write();
  /// Ends the sends that have been delivered or drained, and returns whether there were any.
  bool finish_delivered();
  /// Returns true if only a record or a wake-up from the peer can give it work.
  bool is_idle() const;
  /// Fails every send that has not ended. The session must have ended.
  void fail_all(const Failure& why);

 private:
  bool has_credit() const { return offers_ - stream_.peer_received() < kMostUnreceived; }
  bool write_offer();
  bool write_next(const std::shared_ptr<Send>& send);
  bool write_slice(Send& send);

  ByteStream& stream_;
  LocalMemory& memory_;
  std::uint64_t offers_ = 0;
  std::deque<Record> revocations_;

  // A send passes through the first four queues in order. An eager send skips the second and the third.
  Send::List waiting_;
  std::map<std::uint64_t, std::shared_ptr<Send>> offered_;
  Send::List streaming_;
  std::deque<std::pair<ByteStream::Commit, std::shared_ptr<Send>>> committed_;
  /// These sends are cancelled, but the daemon may read their memory until the ticket has completed.
  std::deque<std::pair<impl::Ticket, std::shared_ptr<Send>>> draining_;
};

}  // namespace farheap::client
