// The connections on the attach socket: the version handshake, framing and back-pressure.
//
// A client is identified by its connection and its uid. Apart from allocation requests, it may have one
// request open at a time. The daemon does not read from a client while replies to it are queued, so a client
// can neither stall the event loop nor fill the daemon's memory.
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

/// Identifies a connection. A daemon never reuses an id.
enum class ClientId : std::uint64_t {};

/// A descriptor to pass with a reply. It stays open until the reply has been sent.
using Attachment = std::shared_ptr<const Descriptor>;

/// Accepts clients, passes their requests to a listener, and sends the replies. The methods that send never
/// call the listener, and they ignore a client that has disconnected.
class Clients {
 public:
  /// Both callbacks run on the event loop.
  struct Listener {
    /// If this callback throws a `Failure`, the client receives it as a refusal.
    std::function<void(ClientId, uid_t, const wire::Request&, ReceivedFd&)> on_request;
    std::function<void(ClientId)> on_closed;
  };

  /// Starts to listen on the socket that the settings name, and throws if that fails.
  Clients(EventLoop& loop, const Settings& settings, Quotas quotas, Listener listener);

  /// Sends a reply that does not finish the open request: a partial answer, a notification, or the answer to
  /// an allocation request.
  void send(ClientId id, const wire::Reply& reply, Attachment attachment = {});
  /// Sends the last reply to the open request, after which the client may send another request.
  void answer(ClientId id, const wire::Reply& reply, Attachment attachment = {});
  /// Finishes the open request with `done`.
  void answer_done(ClientId id, Attachment attachment = {});
  /// Finishes the open request with an error.
  void refuse(ClientId id, const Failure& failure);
  /// Sends a heartbeat to each client for which `can_serve` is true, so the other clients will time out. It
  /// also drops connections that have sent no `Hello` within the heartbeat limit.
  void send_heartbeats(const std::function<bool(ClientId)>& can_serve);
  /// Refuses every later `Hello`, so that a client that looks for a daemon does not choose one that is
  /// stopping.
  void stop_accepting_clients() { accepts_hellos_ = false; }
  /// Returns whether every reply to the client has been written to its socket.
  bool is_flushed(ClientId id) const;
  /// Returns whether the client has read every reply, and the daemon has read every request.
  bool is_caught_up(ClientId id) const;
  /// Returns the user and the groups of a connected client, as the kernel reports them.
  wire::Credentials credentials(ClientId id) const;
  bool empty() const { return connections_.empty(); }
  /// Returns how many requests have been refused with each code.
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
  Descriptor spare_;  // closed briefly, to tell a client that descriptors have run out
  std::map<ClientId, Connection> connections_;
  std::uint64_t last_id_ = 0;
  std::map<Code, std::uint64_t> refusals_;
  Packet packet_;
};

}  // namespace farheap::daemon
