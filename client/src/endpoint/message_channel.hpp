// One connection between two endpoints, and the messages that go each way over it. record.hpp has the
// protocol. Both sides always empty the pipe, so a grant or a revocation never waits behind unreceived
// messages.
#pragma once

#include "client/src/endpoint/incoming_messages.hpp"
#include "client/src/endpoint/outgoing_messages.hpp"

namespace farheap::client {

/// It runs under the messenger's lock.
class MessageChannel {
 public:
  enum class State {
    open,
    closing,  ///< it has failed, and all that it brought has been read; the daemon may still use its memory
    over,     ///< no operation is left on it
  };

  MessageChannel(ProgressEngine& engine, std::shared_ptr<Session> session, bool takes_eager);

  farheap_peer peer() const { return stream_.session().peer(); }
  const Session& session() const { return stream_.session(); }
  State state() const { return state_; }
  /// Closes it if its tie has failed. Returns whether it is still open.
  bool check();
  /// Cuts its tie, and closes it.
  void close(const Failure& why);

  /// Returns whether it did anything.
  bool progress();
  /// Whether it needs no round before the peer has news for it, or one of the calls below is made.
  bool is_idle() const;

  void send(const std::shared_ptr<Send>& send);
  void cancel(Send& send);
  /// From now on the peer's small messages may come with their data.
  void take_eager();
  // These three are as in `IncomingMessages`.
  void count_received(RxMessage& message);
  void grant(RxMessage& message);
  void revoke_grant(const RxMessage& message);

  /// Says in which order the peer has used its connections to this endpoint. It is 0 for an unused one.
  std::uint64_t peer_epoch() const { return stream_.peer_epoch(); }

  bool is_scheduled = false;  ///< the messenger's own

 private:
  bool read_record();
  bool write();
  void drain_inbox();

  ProgressEngine& engine_;
  ByteStream stream_;
  IncomingMessages incoming_;
  OutgoingMessages outgoing_;
  State state_ = State::open;
  bool is_readable_ = true;  // until a record could not be taken
  bool takes_eager_;
  bool must_open_ = true;
  std::uint64_t epoch_ = 0;  // 0 until the first send
  bool must_announce_epoch_ = false;
};

}  // namespace farheap::client
