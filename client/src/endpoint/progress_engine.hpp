// Keeps an endpoint's conversations and its waits for counters going, under one lock. Its thread exists only
// once there is a peer or such a wait. That polls, since a put wakes nobody, at least once a millisecond. A
// round looks only at the conversations that have news or work.
#pragma once

#include "client/src/endpoint/message_channel.hpp"

namespace farheap::client {

class ProgressEngine {
 public:
  explicit ProgressEngine(LocalMemory& memory) : memory_(memory) {}
  ~ProgressEngine() { stop(); }
  /// Ends every operation, now and later. All ties must have ended.
  void stop();

  void add(std::shared_ptr<Session> session);
  bool is_connected_to(farheap_peer peer);
  // `connect_failure` is why there is no conversation with the peer, if that is known.
  void post(farheap_peer to, const std::shared_ptr<Send>& send,
            const std::optional<Failure>& connect_failure);
  void post(const std::shared_ptr<Receive>& receive, const std::optional<Failure>& connect_failure);
  void post(const std::shared_ptr<PollOp>& op);

  // For operations.
  void cancel(Send& send);
  void cancel(Receive& receive);
  void cancel(PollOp& op);
  void report(Receive& receive);
  void report_when_ready(Receive& receive);
  void note_abandoned_wait(Receive& receive);
  void await_lock() { const std::scoped_lock lock(mutex_); }
  /// Does a round of work, unless another thread is at it.
  void try_progress();

  // For conversations, which run under the lock.
  void schedule(MessageChannel& channel);
  std::uint64_t next_epoch() { return ++last_epoch_; }
  /// Call it before the conversation's first message is read, so that the peer's messages stay in order. It
  /// throws if that is too late; none of those sends has then succeeded.
  void close_earlier_than(const MessageChannel& channel);
  LocalMemory& memory() const { return memory_; }
  TagMatcher& matcher() { return matcher_; }

 private:
  struct Peer {
    /// Oldest first. Two endpoints may call each other at once, and one may call again before the other has
    /// heard of a failure.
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
  bool has_cancelled_ = false;  // a receive, since the thread's last round

  std::map<farheap_peer, Peer> peers_;
  std::shared_ptr<Doorbell> doorbell_;
  std::vector<MessageChannel*> by_slot_;
  std::vector<MessageChannel*> scheduled_;
  std::vector<MessageChannel*> serving_;  // only during a round
  std::set<MessageChannel*> throttled_;   // whose small messages wait at their sender
  std::uint64_t last_epoch_ = 0;

  std::map<const void*, PollOp::Queue> poll_ops_;  // by counter
  Clock::time_point last_work_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace farheap::client
