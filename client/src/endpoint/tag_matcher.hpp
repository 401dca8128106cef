// Matches an endpoint's receives with its arrived messages, and takes each receive to its end.
//
// A match is provisional until the receive has been reported to the program. If a receive is cancelled, or
// its message is revoked or stalls, the later receives are matched again as if that receive or message had
// never existed. Data is moved from a receive's buffers to the library's memory only when the buffers are
// needed for something else.
#pragma once

#include "client/src/endpoint/match_queues.hpp"

namespace farheap::client {

/// It runs under the progress engine's lock.
class TagMatcher {
 public:
  /// Matches the receive, or queues it. A receive from one peer fails if that peer is not connected and has
  /// left no matching message. It fails with `connect_failure`, if that is set.
  void post(const std::shared_ptr<Receive>& receive, const std::optional<Failure>& connect_failure);
  /// Cancels the receive, unless the program has taken its message. The message can then match another
  /// receive.
  void cancel(Receive& receive);
  /// Finishes the receive if its message is complete.
  void report(Receive& receive);
  /// Records that a wait for the receive has been given up. The program may then post another receive into
  /// the same buffers before it closes this one.
  void note_abandoned_wait(Receive& receive);
  /// Ends every receive, and forgets every message. No channel may be left.
  void stop(const Failure& why);

  /// Matches a new message, or queues it as unexpected. Channels call this function and the next six.
  void deliver(const std::shared_ptr<RxMessage>& message);
  /// Reports that the message is complete, or that its sender can no longer put into the holder's buffers.
  void update(const std::shared_ptr<RxMessage>& message);
  /// Forgets a message that will never be complete, and whose sender writes nothing more.
  void drop(const std::shared_ptr<RxMessage>& message);
  /// Fails the receive whose buffers cannot be written. The message stays for another receive.
  void fail_holder(RxMessage& message, const Failure& why);
  /// Records whether the sender has stalled, which receives from any sender take into account.
  void set_stalled(MessageSource& source, bool is_stalled);
  /// Counts a channel to the peer.
  void connect(farheap_peer peer) { ++connections_[peer]; }
  /// Ends a channel. If it was the peer's last, the unmatched receives from that peer fail with `why`.
  void disconnect(farheap_peer peer, MessageSource& source, const Failure& why);

  /// Does the matching that has been deferred. So a series of cancels costs only one pass over the receives.
  void rematch();
  bool is_rematch_done() const { return rematch_from_ == kNone; }
  /// The memory that the messages of senders that have gone take.
  std::uint64_t orphaned_bytes() const { return unexpected_.orphaned_bytes(); }

 private:
  static constexpr std::uint64_t kNone = UINT64_MAX;

  void rematch_from(std::uint64_t number) { rematch_from_ = std::min(rematch_from_, number); }
  void supersede_earlier(Receive& receive);
  /// Matches the receive, or queues it, or else marks it as failing.
  void place(Receive& receive, const std::optional<Failure>& connect_failure);
  /// Returns false, and marks the receive as failing, if the message does not fit.
  static bool match(Receive& receive, const std::shared_ptr<RxMessage>& message);
  void unmatch(Receive& receive);
  void fail(Receive& receive, const Failure& why);
  /// Takes the receive as far as it can go. That may finish the receive, and so destroy it.
  void advance(Receive& receive);
  void finish_ready(Receive& receive);
  void finish(Receive& receive, const std::optional<Failure>& failure);

  std::map<std::uint64_t, std::shared_ptr<Receive>> unfinished_;  // by their number
  PostedQueue posted_;
  UnexpectedQueue unexpected_;
  std::map<const std::byte*, Receive*> abandoned_;  // by the start of their buffers
  std::map<farheap_peer, std::size_t> connections_;
  std::uint64_t last_number_ = 0;
  std::uint64_t last_sequence_ = 0;
  std::uint64_t rematch_from_ = kNone;
  bool is_stopped_ = false;
};

/// The failure of an operation whose peer cannot be found.
Failure no_such_peer(farheap_peer peer);

}  // namespace farheap::client
