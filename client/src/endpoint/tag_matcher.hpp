// Matches an endpoint's receives with its arrivals, and brings each receive to its end.
//
// A match is provisional until the receive has been reported to the program. If a receive is cancelled, or
// its message is revoked or stalls, the later receives are matched again as if that had not been there. Data
// leaves a receive's buffers, for the library's memory, only when they are needed for something else.
#pragma once

#include "client/src/endpoint/match_queues.hpp"

namespace farheap::client {

/// It runs under the messenger's lock.
class TagMatcher {
 public:
  /// `connect_failure` is why a receive from one peer fails if that has left no message and is not connected.
  void post(const std::shared_ptr<Receive>& receive, const std::optional<Failure>& connect_failure);
  void cancel(Receive& receive);
  /// Finishes the receive if it is ready.
  void report(Receive& receive);
  /// The program may be about to post another receive into the same buffers, before it lets go of this one.
  void note_abandoned_wait(Receive& receive);
  /// Ends every receive, and forgets every message. No conversation may be left.
  void stop(const Failure& why);

  // For conversations.
  void deliver(const std::shared_ptr<RxMessage>& message);
  /// The message is complete, or its sender can no longer put into its holder's buffers.
  void update(const std::shared_ptr<RxMessage>& message);
  /// The message will never be complete, and its sender writes nothing more.
  void drop(const std::shared_ptr<RxMessage>& message);
  /// Fails the receive whose buffers do not take the message's data. The message stays.
  void fail_holder(RxMessage& message, const Failure& why);
  void set_stalled(MessageSource& source, bool is_stalled);
  void connect(farheap_peer peer) { ++connections_[peer]; }
  void disconnect(farheap_peer peer, MessageSource& source, const Failure& why);

  /// Matches again whatever has been put off. A run of cancels thus costs one pass over the receives.
  void rematch();
  bool is_rematch_done() const { return rematch_from_ == kNone; }
  /// The memory that messages take whose senders have gone.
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
  /// Takes the receive as far as it can go. That may finish it, and so end its life.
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

Failure no_such_peer(farheap_peer peer);

}  // namespace farheap::client
