// An endpoint's connection to its daemon. Unlike a job, an endpoint never gives up: after the daemon is lost,
// the watching thread looks for a new daemon until the connection is closed.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/src/connection/watched_connection.hpp"

namespace farheap::client {

/// Any thread may call its functions. One request is open at a time.
class EndpointConnection final : private WatchedConnection::Policy {
 public:
  /// A reply of the daemon, with the descriptors that were sent ahead of it.
  struct Response {
    wire::Reply reply;
    std::vector<Descriptor> descriptors;
    /// Set if this process had no room for one of the descriptors. That fails one call, not the connection.
    std::optional<Failure> shortage;
  };
  /// A handler runs on the watching thread, so it sees a new session or region before any event about it.
  using Handler = std::function<void(Response&)>;
  /// The right to make requests. While a thread holds it, nothing is restored to a new daemon.
  using RequestLock = std::unique_lock<std::mutex>;

  /// The functions that the watching thread calls.
  struct Listener {
    /// Gets the replies that answer no request: a session has come in, or something has been closed.
    Handler on_event;
    /// Is called when the daemon is lost, and when the connection is closed.
    std::function<void(const Failure&)> on_loss;
    /// Is called before any other thread can make a request to the new daemon.
    std::function<void(const RequestLock&)> on_reconnect;
  };

  /// Connects to the daemon at `path`, and starts the watching thread. Throws if no daemon answers. `hooks`
  /// must outlive the connection.
  EndpointConnection(std::string path, const Hooks& hooks, Listener listener);
  ~EndpointConnection() override { close(); }
  /// Fails the open request, and returns once the watching thread has ended. Only one thread at a time may
  /// call it.
  void close();

  /// Takes the lock once there is a daemon. Throws if the connection is closed, if the wait is interrupted,
  /// or if a lost daemon has not been replaced within its heartbeat limit.
  RequestLock lock_when_connected();
  /// Takes the lock whether or not there is a daemon.
  RequestLock lock_now() { return RequestLock(request_mutex_); }
  /// Sends the request, and returns once `handler` has run on the response. Throws if the daemon refuses or
  /// is lost, or if the handler throws.
  void call(const RequestLock& request_lock, const wire::EndpointRequest& request,
            const Handler& handler = {}, int attachment = -1);
  /// Returns whether the new daemon has been lost too. Only `on_reconnect` may call it.
  bool has_lost_again() const { return has_lost_again_; }
  /// Tells the daemon to close a session or a reference to a region. It needs no lock, and does not throw if
  /// the daemon is lost.
  void send_close(const wire::Close& what);

 private:
  struct PendingRequest {
    const Handler& handler;
    bool is_answered = false;
    std::exception_ptr failure = {};
  };

  void receive_replies() override;
  bool recover(const Failure& failure) override;

  Response receive_response();
  void handle_next_response();
  void handle_loss(const Failure& loss);
  /// Returns true once there is a new daemon, and false if the connection is closed first.
  bool reconnect();

  const Hooks& hooks_;
  Listener listener_;
  std::mutex request_mutex_;
  bool has_lost_again_ = false;  // only the watching thread uses it

  std::mutex mutex_;             // guards the next three
  std::optional<Failure> loss_;  // set until everything has been restored to a new daemon
  Clock::time_point reconnect_deadline_;
  PendingRequest* pending_ = nullptr;
  std::condition_variable changed_;

  WatchedConnection connection_;
};

}  // namespace farheap::client
