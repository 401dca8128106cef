// A client's end of the attach socket. It connects, agrees on versions with the daemon, and exchanges
// messages.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "common/packet_socket.hpp"
#include "common/units.hpp"
#include "proto/attach.pb.h"

namespace farheap {

/// A reply, and the descriptor that came with it, if any.
struct Received {
  wire::Reply reply;
  Descriptor attachment;
};

/// A connection to one daemon. It does not reconnect.
class DaemonConnection {
 public:
  /// Connects and completes the handshake, or throws. `socket` is from `create_packet_socket`, and must
  /// outlive the connection. Until the daemon has answered, `check_interrupt` is called every few
  /// milliseconds, and may throw.
  DaemonConnection(const Descriptor& socket, std::string path,
                   const std::function<void()>& check_interrupt = {});

  /// Sends the request, and throws if the daemon has gone or stays silent. Threads may send at the same time
  /// as each other, and as the thread that receives.
  void send(const wire::Request& request, int attachment = -1) const;
  /// Returns the next message that is not a heartbeat. Throws if the daemon has gone, or is silent for too
  /// long. The time for which this process was suspended does not count as silence.
  Received receive(const std::function<void()>& on_heartbeat = {});
  /// How long the daemon may be silent before it counts as lost.
  Duration heartbeat_limit() const { return heartbeat_limit_; }
  /// Whether a daemon that replaces this one after a crash can take over its jobs.
  bool awaits_restart() const { return awaits_restart_; }
  /// Whether the daemon has been given up because it was silent. Such a daemon may still be running.
  bool has_timed_out() const { return has_timed_out_; }

 private:
  void await(short event, const std::function<void()>& check_interrupt = {}) const;
  [[noreturn]] void throw_lost(const std::string& how) const;

  const Descriptor& socket_;
  std::string path_;
  Duration heartbeat_limit_ = std::chrono::seconds(10);  // the daemon's own heartbeat limit, once it is known
  bool awaits_restart_ = false;
  mutable std::atomic<bool> has_timed_out_ = false;
  Packet packet_;
};

}  // namespace farheap
