// A connection to the daemon that can outlast a restart of the daemon, and the sleeping thread that watches
// it. A policy says what the replies mean and what to do when the daemon is lost. `JobConnection` and
// `EndpointConnection` are the two policies.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "client/src/base/hooks.hpp"
#include "client/src/base/process.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {

/// Any thread may call its functions, except where a comment names the watching thread.
class WatchedConnection {
 public:
  /// What the watching thread does.
  class Policy {
   public:
    virtual ~Policy() = default;

    /// Receives and handles replies. It ends only by throwing a `Failure`.
    virtual void receive_replies() = 0;
    /// Deals with the failure that `receive_replies` threw. Returns true if it has reconnected, and false if
    /// the thread is to end.
    virtual bool recover(const Failure& failure) = 0;
    /// The thread calls this just before it ends.
    virtual void on_stop() {}
  };

  /// Connects to the daemon at `path`. Throws if no daemon answers, or if `hooks` interrupts the wait.
  WatchedConnection(std::string path, const Hooks& hooks);
  ~WatchedConnection() { close(); }

  /// Starts the watching thread. Call it once, and call `close` before `policy` is destroyed.
  void watch(Policy& policy);
  bool is_watching_thread() const;

  /// Shuts the socket down for good, and waits for the watching thread to end. Only one thread at a time may
  /// call it.
  void close();
  bool is_closing() const;
  /// Sleeps for up to `timeout`. Returns true as soon as `close` has been called.
  bool wait_for_close(Duration timeout);

  /// Throws if the daemon is lost.
  void send(const wire::Request& request, int attachment = -1) const;
  /// If the request cannot be sent, shuts the socket down, so that the watching thread handles the loss.
  void send_or_shut_down(const wire::Request& request, int attachment = -1) const;
  /// Returns the next reply that is not a heartbeat, and throws if the daemon is lost. Only the watching
  /// thread may call it.
  Received receive(const std::function<void()>& on_heartbeat = {});
  /// Ends the connection to the current daemon. A daemon that was only paused sees that when it runs again.
  void shut_down() const;

  /// Tries once to connect to a daemon that has replaced the lost one. Only the watching thread may call it.
  /// The failure that it throws is `timed_out` after `deadline` or `close`, and `unavailable` if no daemon
  /// answers. The new daemon will be given all the client's memory, so the failure is `incompatible` if the
  /// daemon runs as another user than the first one did.
  void reconnect(Clock::time_point deadline);

  const std::string& path() const { return path_; }
  // These three describe the current daemon, as in `DaemonConnection`.
  Duration heartbeat_limit() const { return current()->connection.heartbeat_limit(); }
  bool awaits_restart() const { return current()->connection.awaits_restart(); }
  bool has_timed_out() const { return current()->connection.has_timed_out(); }

 private:
  /// The connection to one daemon.
  struct Socket {
    Socket(const std::string& path, const std::function<void()>& check_interrupt)
        : descriptor(create_packet_socket), connection(descriptor.get(), path, check_interrupt) {}

    void shut_down() const;

    UninheritedDescriptor descriptor;
    DaemonConnection connection;
  };

  std::shared_ptr<Socket> current() const;

  std::string path_;
  mutable std::mutex mutex_;        // guards `socket_`, `is_closing_` and `watcher_id_`
  std::shared_ptr<Socket> socket_;  // only the watching thread replaces it, so that thread needs no lock
  uid_t daemon_uid_ = peer_uid(socket_->descriptor.get());
  bool is_closing_ = false;
  std::condition_variable closing_;
  std::thread::id watcher_id_;
  std::thread watcher_;
};

}  // namespace farheap::client
