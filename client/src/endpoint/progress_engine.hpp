// Drives an endpoint's message channels and its waits for counters, under one lock.
//
// A thread that waits for an operation drives them itself. The engine's own thread starts with the first peer
// or the first wait for a counter. Since a put wakes nobody, that thread polls, at least once a millisecond.
// A round of polling looks only at the channels that have been written to or have work.
#pragma once

#include "client/src/endpoint/message_channel.hpp"

namespace farheap::client {

/// Any thread may call its functions, except those that are for channels.
class ProgressEngine {
 public:
  explicit ProgressEngine(LocalMemory& memory) : memory_(memory) {}
  ~ProgressEngine() { stop(); }
  /// Lets the peers know which of their sends have arrived, and waits a short while for that. Call it before
  /// the sessions end, because the daemons' own acknowledgements may still be on their way.
  void confirm_deliveries();
  /// Ends every operation, and makes later ones fail at once. All sessions must have ended.
  void stop();

  /// Starts a channel on a session to another endpoint.
  void add(std::shared_ptr<Session> session);
  /// Returns whether there is an open channel to the peer.
  bool is_connected_to(farheap_peer peer);
  /// Starts a send. It fails if there is no channel to the peer, with `connect_failure` if that is set.
  void post(farheap_peer to, const std::shared_ptr<Send>& send,
            const std::optional<Failure>& connect_failure);
  /// Posts a receive. `connect_failure` is as in `TagMatcher::post`.
  void post(const std::shared_ptr<Receive>& receive, const std::optional<Failure>& connect_failure);
  /// Polls the operation's counter until the operation ends.
  void post(const std::shared_ptr<PollOp>& op);

  // Operations call the next eight. A cancel does nothing if it comes too late.
  void cancel(Send& send);
  void cancel(Receive& receive);
  void cancel(PollOp& op);
  /// Finishes the receive if its message is complete.
  void report(Receive& receive);
  /// Finishes the receive as soon as its message is complete, even if no thread waits for it.
  void report_when_ready(Receive& receive);
  /// Does the same as in `TagMatcher`.
  void note_abandoned_wait(Receive& receive);
  /// Returns once any thread that holds the engine's lock has released it.
  void await_lock() { const std::scoped_lock lock(mutex_); }
  /// Does a round of work, unless another thread holds the lock.
  void try_progress();

  /// Has the next round serve the channel. This function and those below are for channels, which run under
  /// the lock.
  void schedule(MessageChannel& channel);
  /// Returns a greater number at each call.
  std::uint64_t next_epoch() { return ++last_epoch_; }
  /// Closes the channels on which the same peer sent earlier. Call it before the channel's first message is
  /// read, so that the peer's messages stay in order. Throws if a later channel has been read already, and
  /// then none of the sends on this channel has succeeded.
  void close_earlier_than(const MessageChannel& channel);
  LocalMemory& memory() const { return memory_; }
  TagMatcher& matcher() { return matcher_; }

 private:
  struct Peer {
    /// The oldest comes first. There can be several, since two endpoints may connect to each other at once,
    /// and a peer may connect again before this endpoint has seen the first session fail.
    std::list<MessageChannel> channels;
    std::uint64_t newest_epoch = 0;
  };

  void run();
  void progress();
  bool serve_channels();
  bool poll_counters();
  void wake_thread();
  MessageChannel* find(farheap_peer peer);
  void remove(const MessageChannel& channel);
  bool has_room_for_eager() const;

  LocalMemory& memory_;
  std::mutex mutex_;
  std::condition_variable woken_;
  TagMatcher matcher_;
  bool has_cancelled_ = false;  // whether a receive was cancelled since the thread's last round

  std::map<farheap_peer, Peer> peers_;
  std::shared_ptr<Doorbell> doorbell_;
  std::vector<MessageChannel*> by_slot_;
  std::vector<MessageChannel*> scheduled_;
  std::vector<MessageChannel*> serving_;  // only during a round
  std::set<MessageChannel*> throttled_;   // their peers may not send eagerly
  std::uint64_t last_epoch_ = 0;

  std::map<const void*, PollOp::Queue> poll_ops_;  // by counter
  Clock::time_point last_work_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace farheap::client
