// Opens and closes this node's ends of sessions. To the worker each session is a job of its own, so a failure
// in one session touches no other.
//
// The initiator's daemon installs its end and then sends `open`. The target's daemon installs its end and
// then answers `accepted`. So each end is ready before its first frame arrives.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "daemon/base/running_clock.hpp"
#include "daemon/regions/session/endpoint_sessions.hpp"
#include "daemon/regions/session/session_end.hpp"
#include "daemon/regions/session/session_prober.hpp"
#include "daemon/regions/store/region_store.hpp"

namespace farheap::daemon {

/// Owns all ends on this node, and runs the handshake with the daemons of the other ends. It runs on the
/// event loop.
class Sessions {
 public:
  Sessions(const NodeContext& node, RegionStore& store) : node_(node), store_(store) {}
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  /// Waits until the worker has dropped every session, because clients reuse their memory as soon as the
  /// daemon disconnects.
  ~Sessions();

  /// Opens a session from the client to `target`. Unless this throws, the client gets its answer later.
  void connect(ClientId client, const wire::Credentials& asker, const wire::Connect& request,
               const wire::RegionLocation& target);
  /// Handles a message from the daemon at the other end of the session `id`.
  void handle(const std::string& sender, JobId id, const wire::SessionMessage& message);

  /// Makes an export usable as local memory in all sessions of its endpoint, and calls `then` once the worker
  /// has it.
  void add_export(const StoredRegion& region, Task then);
  /// Returns how many ready exports the client has.
  std::size_t count_exports(ClientId client) const;
  /// Closes the sessions that lead to a region. If the region is an export, it also leaves its endpoint's own
  /// sessions.
  void end_region(const StoredRegion& region, const Failure& why);
  /// Closes a session at the client's request. The client is told once the worker has dropped it.
  void disconnect(ClientId client, JobId id);
  /// Closes all sessions of a client that has gone.
  void forget(ClientId client);
  /// Closes a session in which the worker has found a fault. It does nothing if `id` is not a session's.
  void fail(JobId id, const std::string& reason);
  /// Closes the sessions that lead to a daemon that is lost or has restarted.
  void on_peer_event(const PeerEvent& event);
  /// Fails the sessions that were not accepted in time, and probes the other daemons.
  void tick();

 private:
  /// If it throws, the end does not exist.
  void open_end(SessionEndId id, SessionEnd end, const wire::SessionMessage::Open& open, const Rails& rails);
  EndpointSessions& sessions_of(ClientId client);
  void accept(JobId id, const wire::SessionMessage::Open& open);
  void accept_at(const StoredRegion& target, JobId id, const wire::SessionMessage::Open& open);
  /// Sends the end's descriptors to its client, and tells the client that the session is open.
  void send_to_client(SessionEndId id);
  /// Closes an end. Its client and the other end's daemon are each told only if there is a reason for them.
  void close(SessionEndId id, const std::optional<wire::Closed>& for_client,
             const std::optional<wire::Closed>& for_remote);
  void time_out_connects();
  /// Runs `task` on the event loop once the worker has applied all changes so far.
  void after_worker(Task task);

  const NodeContext& node_;
  RegionStore& store_;
  std::map<SessionEndId, SessionEnd> ends_;
  std::set<std::pair<RegionKey, JobId>> by_target_;  // the sessions whose target is on this node
  std::map<ClientId, EndpointSessions> endpoints_;
  std::map<SessionEndId, RunningClock::TimePoint> connecting_;  // with the deadline for `accepted`
  SessionProber prober_{node_};
  std::uint64_t last_serial_ = 0;
};

}  // namespace farheap::daemon
