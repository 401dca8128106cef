// An endpoint's connection to its daemon, and the sleeping thread that watches it. Unlike a job, an endpoint
// never gives up: the thread looks for the next daemon for as long as the link lives.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/src/base/hooks.hpp"
#include "client/src/base/process.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {

class EndpointConnection {
 public:
  struct Response {
    wire::Reply reply;
    std::vector<Descriptor> descriptors;
    /// Set if this process had no room for one of those. That fails one call, and not the link.
    std::optional<Failure> shortage;
  };
  /// It runs on the watching thread, so no news of what it takes can overtake it.
  using Take = std::function<void(Response&)>;
  /// The right to make requests. No daemon takes the place of another while a thread has it.
  using RequestLock = std::unique_lock<std::mutex>;

  /// All are called on the watching thread.
  struct Listener {
    Take on_news;
    std::function<void(const Failure&)> on_loss;
    /// Has the turn, and comes before any other request to the new daemon.
    std::function<void(const RequestLock&)> on_return;
  };

  EndpointConnection(std::string path, const Hooks& hooks, Listener listener);
  ~EndpointConnection() { close(); }
  /// One thread at a time may call it.
  void close();

  /// Waits for a daemon that is restarting, for as long as that may take.
  RequestLock lock_when_connected();
  /// Waits for no daemon.
  RequestLock lock_now() { return RequestLock(turn_mutex_); }
  /// Throws if the daemon refuses or is lost, or if `take` does.
  void call(const RequestLock& request_lock, const wire::EndpointRequest& request, const Take& take = {},
            int attachment = -1);
  /// For `on_return`: whether the new daemon has gone too.
  bool has_lost_again() const { return has_lost_again_; }
  /// Needs no turn, and never throws.
  void send_close(const wire::Close& what);

 private:
  struct Line {
    Line(const std::string& path, const std::function<void()>& check_interrupt)
        : socket(create_packet_socket), connection(socket.get(), path, check_interrupt) {}

    UninheritedDescriptor socket;
    DaemonConnection connection;
  };

  struct Question {
    const Take& take;
    bool is_answered = false;
    std::exception_ptr failure = {};
  };

  void watch();
  void take_next_reply();
  void lose(const Failure& loss);
  /// Returns false if the link is closing.
  bool dial_again();
  void send(const wire::Request& request, int attachment);

  std::string path_;
  const Hooks& hooks_;
  Listener listener_;
  std::mutex turn_mutex_;
  bool has_lost_again_ = false;  // the watcher's own

  std::mutex mutex_;  // for the rest
  std::condition_variable changed_;
  std::shared_ptr<Line> line_;  // only the watcher replaces it
  uid_t daemon_uid_ = peer_uid(line_->socket.get());
  std::optional<Failure> loss_;  // until all has been handed back
  Clock::time_point back_by_;
  Question* question_ = nullptr;
  bool is_closing_ = false;
  std::thread::id watcher_id_;
  std::thread watcher_;
};

}  // namespace farheap::client
