// The messages that go in both directions over one session between two endpoints. record.hpp describes the
// protocol. Both sides always read all that is in their inbox, so a grant or a revocation never waits behind
// messages that have not been received.
#pragma once

#include "client/src/endpoint/incoming_messages.hpp"
#include "client/src/endpoint/outgoing_messages.hpp"

namespace farheap::client {

/// It runs under the progress engine's lock.
class MessageChannel {
 public:
  enum class State {
    open,
    /// The session has failed and its inbox has been read, but the daemon may still use its memory.
    closing,
    /// The session has ended, and so has every operation on it.
    over,
  };

  /// `takes_eager` says whether the peer's small messages may come with their data from the start.
  MessageChannel(ProgressEngine& engine, std::shared_ptr<Session> session, bool takes_eager);

  farheap_peer peer() const { return stream_.session().peer(); }
  const Session& session() const { return stream_.session(); }
  State state() const { return state_; }
  /// Closes the channel if its session has failed. Returns whether the channel is still open.
  bool check();
  /// Closes the session, and reads what the peer has already delivered.
  void close(const Failure& why);

  /// Reads and writes what it can without waiting. Returns whether it did anything.
  bool progress();
  /// Returns true if `progress` has nothing to do until the peer writes or one of the calls below is made.
  bool is_idle() const;

  /// Queues the send behind the earlier ones.
  void send(const std::shared_ptr<Send>& send);
  /// Cancels the send, unless its last record has been written.
  void cancel(Send& send);
  /// Lets the peer's small messages come with their data from now on.
  void take_eager();
  /// Starts to tell the peer which of its sends have arrived. Returns a function that says whether the peer
  /// knows, or never will. That function needs no lock.
  std::function<bool()> confirm_deliveries();
  // These three do the same as in `IncomingMessages`, and schedule the channel.
  void count_received(RxMessage& message);
  void grant(RxMessage& message);
  void revoke_grant(const RxMessage& message);

  /// Orders the sessions on which the peer has sent to this endpoint. It is 0 if the peer has not sent on
  /// this one.
  std::uint64_t peer_epoch() const { return stream_.peer_epoch(); }

  bool is_scheduled = false;  ///< Only the progress engine uses it.

 private:
  bool read_record();
  bool write();
  void drain_inbox();

  ProgressEngine& engine_;
  ByteStream stream_;
  IncomingMessages incoming_;
  OutgoingMessages outgoing_;
  State state_ = State::open;
  bool is_readable_ = true;  // false once reading a record has failed
  bool takes_eager_;
  bool must_open_ = true;
  std::uint64_t epoch_ = 0;  // 0 until the first send
  bool must_announce_epoch_ = false;
};

}  // namespace farheap::client
