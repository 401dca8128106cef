// A job's connection to its daemon, and the sleeping thread that watches it. That thread is what turns the
// loss of a rank, a node or the daemon into a status word that ends every wait. It also finds the daemon
// that takes this one's place, and repeats to it the requests that were open, so that the job notices only a
// delay.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "client/src/base/hooks.hpp"
#include "client/src/base/process.hpp"
#include "client/src/connection/recovery_state.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {

class JobConnection {
 public:
  JobConnection(std::string path, const Hooks& hooks);
  ~JobConnection();

  void send(const wire::Request& request, int attachment = -1);
  /// Has the daemon fail the job, and returns as much of `reason` as it was told.
  std::string send_abandon(const std::string& reason, const wire::Blame& blame = {});
  Duration heartbeat_limit() const { return heartbeat_limit_; }
  /// The next reply about the allocation with that id, or to the one other open request if it is 0. Nothing
  /// after `timeout_ns`. Throws if it is a refusal, if the job has failed, or if the wait is interrupted.
  std::optional<Received> receive(std::uint64_t timeout_ns, const Hooks& hooks, std::uint64_t allocation = 0);
  /// The chunks that have been added and retired since the last call, in order. An allocation's own are there
  /// by the time its answer is.
  std::vector<Received> take_heap_changes();
  /// The rank has left, so the votes that other threads have open will get no answer.
  void end_allocations();
  /// The watching thread calls `handler` at each heartbeat. It must not wait for a reply.
  void on_heartbeat(std::function<void()> handler);

  /// From now on a failure sets `status`, which must outlive the link.
  void report_to(std::uint64_t* status);
  /// Only the first reason counts.
  void fail(const std::string& reason, const wire::Blame& blame = {});
  /// Why the job has failed. Waits up to `patience` to be told, and is empty if it is not.
  std::string reason(Duration patience);
  wire::Blame blame();
  /// The watching thread calls `handler`, unless it is empty, as its last act. If that is past, this one
  /// does.
  void on_failure(std::function<void(const std::string&)> handler);

 private:
  struct Line {
    Line(const std::string& path, const std::function<void()>& check_interrupt)
        : socket(create_packet_socket), connection(socket.get(), path, check_interrupt) {}

    UninheritedDescriptor socket;
    DaemonConnection connection;
  };

  void watch();
  /// Passes on replies for as long as the line lasts, and then throws why not.
  [[noreturn]] void listen();
  /// The next reply that was asked for. Throws if the job has failed.
  Received next_reply(const std::function<void()>& on_heartbeat = {});
  void deliver(std::vector<Received> replies);
  void give_up_unless_able_to_come_back();
  /// Returns once another daemon has taken the rank over.
  void come_back(const Failure& loss);
  void dial_again(Clock::time_point deadline);
  void hand_back();
  Received exchange(const RecoveryState::Message& message);
  void call_handler();
  void set_status();

  std::string path_;
  std::mutex line_mutex_;  // for the next six; only the watcher replaces the line
  std::unique_ptr<Line> line_;
  bool is_line_open_ = true;  // to the job's threads
  bool is_closing_ = false;
  RecoveryState recovery_;
  std::optional<wire::Request> abandonment_;
  std::vector<wire::Request> unsent_releases_;  // since the line closed

  Duration heartbeat_limit_ = line_->connection.heartbeat_limit();
  uid_t daemon_uid_ = peer_uid(line_->socket.get());
  bool awaits_restart_ = line_->connection.awaits_restart();  // if not, the estate stays empty
  std::optional<Duration> grace_;  // the watcher's own: what the last daemon has announced

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, std::deque<Received>> inboxes_;  // by `Reply.allocation`; none is empty
  std::vector<Received> heap_changes_;
  bool have_votes_ended_ = false;
  std::function<void()> on_heartbeat_;
  std::string reason_;
  wire::Blame blame_;
  std::uint64_t* status_ = nullptr;
  std::function<void(const std::string&)> handler_;
  bool is_watching_ = true;
  std::thread watcher_;
};

}  // namespace farheap::client
