// The connections on the attach socket: greeting, framing and back-pressure.
//
// A client is its connection and its uid. Apart from its votes in allocations it has one request open at a
// time, and it is not read while replies to it are waiting, so it can neither stall the loop nor fill the
// daemon's memory.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "common/packet_socket.hpp"
#include "daemon/attach/listening_socket.hpp"
#include "daemon/attach/received_fd.hpp"
#include "daemon/base/event_loop.hpp"
#include "daemon/quota/quotas.hpp"
#include "proto/attach.pb.h"

namespace farheap::daemon {

enum class ClientId : std::uint64_t {};

/// A descriptor that stays open until it has been sent.
using Attachment = std::shared_ptr<const Descriptor>;

class Clients {
 public:
  struct Listener {
    /// If it throws, the request is refused.
    std::function<void(ClientId, uid_t, const wire::Request&, ReceivedFd&)> on_request;
    std::function<void(ClientId)> on_closed;
  };

  Clients(EventLoop& loop, const Settings& settings, Quotas quotas, Listener listener);

  // These never call the listener, and ignore a client that has gone.
  /// Sends a reply that leaves the request open, one that was not asked for, or the answer to a vote.
  void send(ClientId id, const wire::Reply& reply, Attachment attachment = {});
  /// Sends the last reply to a request.
  void answer(ClientId id, const wire::Reply& reply, Attachment attachment = {});
  void answer_done(ClientId id, Attachment attachment = {});
  void refuse(ClientId id, const Failure& failure);
  /// To the clients that the daemon `can_serve`, so that the others give it up. Also drops connections that
  /// have not greeted within the heartbeat limit.
  void send_heartbeats(const std::function<bool(ClientId)>& can_serve);
  /// So that a client that looks for a daemon does not settle on one that is leaving.
  void stop_greeting() { accepts_hellos_ = false; }
  /// Whether all that was sent to the client is in its socket.
  bool is_flushed(ClientId id) const;
  /// Whether the client has read all that, and all that it had sent by then has been read too.
  bool is_caught_up(ClientId id) const;
  wire::Credentials credentials(ClientId id) const;
  bool empty() const { return connections_.empty(); }
  const std::map<Code, std::uint64_t>& refusals() const { return refusals_; }

 private:
  struct Connection {
    ~Connection();

    Descriptor socket;
    QuotaReservation reservation;
    uid_t uid = 0;
    std::unique_ptr<EventLoop::Watch> watch;
    Clock::time_point since = Clock::now();
    bool has_sent_hello = false;
    bool request_open = false;
    std::deque<std::pair<std::string, Attachment>> unsent;
  };

  void accept();
  void refuse_with_spare_descriptor(const Failure& failure);
  void serve(ClientId id);
  bool read(ClientId id, Connection& connection);
  void answer_hello(ClientId id, Connection& connection, const wire::Request& request);
  static void flush(Connection& connection);

  EventLoop& loop_;
  Duration heartbeat_limit_;
  bool awaits_restart_;
  bool accepts_hellos_ = true;
  Quotas quotas_;
  Listener listener_;
  ListeningSocket socket_;
  EventLoop::Watch watch_;
  Descriptor spare_;  // given up for a moment to tell a client that descriptors have run out
  std::map<ClientId, Connection> connections_;
  std::uint64_t last_id_ = 0;
  std::map<Code, std::uint64_t> refusals_;
  Packet packet_;
};

}  // namespace farheap::daemon
