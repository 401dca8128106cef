// The sends of one conversation, from their posting to their end. A send succeeds once its last record has
// been delivered. What holds a sender back is the count of its messages that are unreceived.
#pragma once

#include "client/src/endpoint/requests.hpp"

namespace farheap::client {

class OutgoingMessages {
 public:
  OutgoingMessages(ByteStream& stream, LocalMemory& memory) : stream_(stream), memory_(memory) {}

  void add(const std::shared_ptr<Send>& send);
  /// Does nothing once the send's last record has been written.
  void cancel(Send& send);
  void read_grant(const RecordHeader& header);

  // These two return whether they did anything.
  bool write();
  bool finish_delivered();
  /// Whether only a record or a wake-up from the peer can give it work.
  bool is_idle() const;
  /// The daemon must have finished with the tie.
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

  // A send passes through the first four in turn. A small one skips the second and the third.
  Send::List waiting_;
  std::map<std::uint64_t, std::shared_ptr<Send>> offered_;
  Send::List streaming_;
  std::deque<std::pair<ByteStream::Commit, std::shared_ptr<Send>>> committed_;
  /// Cancelled, but the daemon may read their memory until the ticket has completed.
  std::deque<std::pair<impl::Ticket, std::shared_ptr<Send>>> draining_;
};

}  // namespace farheap::client
