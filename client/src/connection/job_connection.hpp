// A job's connection to its daemon. The watching thread turns the loss of a rank, a node or the daemon into a
// status word that ends every wait. If the daemon restarts in time, the thread reattaches the rank and
// repeats the open requests, so that the job notices only a delay.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/src/connection/recovery_state.hpp"
#include "client/src/connection/watched_connection.hpp"

namespace farheap::client {

/// Any thread may call its functions.
class JobConnection final : private WatchedConnection::Policy {
 public:
  /// Connects to the daemon at `path`, and starts the watching thread. Throws if no daemon answers.
  JobConnection(std::string path, const Hooks& hooks);
  ~JobConnection() override { close(); }

  /// Ends the connection, and waits for the watching thread to end. That thread calls no handler afterwards.
  void close() { connection_.close(); }

  /// Sends the request, or keeps it for the next daemon if the daemon is restarting. A lost daemon is
  /// reported by `receive` and by the status word, not by this call.
  void send(const wire::Request& request, int attachment = -1);
  /// Asks the daemon to fail the job. A long `reason` is shortened, and the text that was sent is returned.
  std::string send_abandon(const std::string& reason, const wire::Blame& blame = {});
  /// How long the first daemon may be silent before it counts as lost.
  Duration heartbeat_limit() const { return heartbeat_limit_; }
  /// Returns the next reply about the allocation with the id `allocation`. If that is 0, returns the next
  /// reply to the one other open request. Returns nothing after `timeout_ns`. Throws if the reply is a
  /// refusal, if the job has failed, or if the wait is interrupted.
  std::optional<Received> receive(std::uint64_t timeout_ns, const Hooks& hooks, std::uint64_t allocation = 0);
  /// Returns the chunks that have been added and retired since the last call, in order. The chunks of an
  /// allocation are here by the time that `receive` returns the allocation's answer.
  std::vector<Received> take_heap_changes();
  /// Call it once the rank has left. Other threads that still wait for an allocation then get an error.
  void end_allocations();
  /// The watching thread calls `handler` at each heartbeat. The handler must not wait for a reply.
  void on_heartbeat(std::function<void()> handler);

  /// Makes a failure of the job, past or future, set the word `status`, which must outlive the connection.
  void report_to(std::uint64_t* status);
  /// Marks the job as failed in this process, without telling the daemon. Only the first reason is kept.
  void fail(const std::string& reason, const wire::Blame& blame = {});
  /// Returns why the job has failed. Waits up to `timeout` for a reason, and returns "" if none comes.
  std::string reason(Duration timeout);
  /// Returns the blame that came with the reason.
  wire::Blame blame();
  /// The watching thread calls `handler` with the reason just before the thread ends. If the thread has ended
  /// already, this call runs the handler. An empty handler removes the one before.
  void on_failure(std::function<void(const std::string&)> handler);

 private:
  void receive_replies() override;
  bool recover(const Failure& failure) override;
  void on_stop() override { call_failure_handler(); }

  /// Waits for the replies that make up one answer, and delivers them.
  void receive_answer(const std::function<void()>& on_heartbeat);
  /// Handles the daemon's notices, and returns the next reply to a request. Throws if the job has failed.
  Received next_reply(const std::function<void()>& on_heartbeat = {});
  void deliver(std::vector<Received> replies);
  void abandon_unless_able_to_reattach();
  /// Returns once a new daemon has taken the rank over, and throws if none does.
  void reattach(const Failure& loss);
  /// Keeps the job's threads from sending until `restore` has ended. Throws if the rank cannot reattach.
  void suspend_requests(const Failure& loss);
  RecoveryState::Message reattach_request(bool was_warned);
  void restore();
  /// Sends one message and waits for its reply. Throws if the daemon refuses.
  Received exchange(const RecoveryState::Message& message);
  void give_up(const Failure& failure);
  void call_failure_handler();
  void set_status();

  WatchedConnection connection_;
  Duration heartbeat_limit_ = connection_.heartbeat_limit();
  bool awaits_restart_ = connection_.awaits_restart();  // if it is false, `recovery_` stays empty
  std::optional<Duration> grace_;  // as the last daemon announced it; only the watching thread uses it

  std::mutex send_mutex_;  // guards the next four
  bool is_reattaching_ = false;
  RecoveryState recovery_;
  std::optional<wire::Request> abandon_request_;
  std::vector<wire::Request> unsent_releases_;  // those made while reattaching
  std::vector<wire::Request> failed_mappings_;  // each new daemon is told of them

  std::mutex mutex_;  // guards the rest
  std::condition_variable changed_;
  std::map<std::uint64_t, std::deque<Received>> replies_;  // by `Reply.allocation`; no queue is empty
  std::vector<Received> heap_changes_;
  bool have_allocations_ended_ = false;
  std::function<void()> on_heartbeat_;
  std::string reason_;
  wire::Blame blame_;
  std::uint64_t* status_ = nullptr;
  std::function<void(const std::string&)> on_failure_;
  bool is_watching_ = true;
};

}  // namespace farheap::client
