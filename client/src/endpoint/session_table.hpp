// Opens an endpoint's sessions, accepts those that peers open, and ends them when the daemon does.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "client/src/bootstrap/identity.hpp"
#include "client/src/endpoint/progress_engine.hpp"
#include "client/src/endpoint/session.hpp"

namespace farheap::client {

/// The table does not own the sessions. A session to a region belongs to whoever opened it, and a session to
/// another endpoint belongs to the progress engine.
class SessionTable {
 public:
  /// The three must be alive whenever a function of the table is called.
  SessionTable(EndpointConnection& connection, ProgressEngine& engine, const Identity& identity)
      : connection_(connection), engine_(engine), identity_(identity) {}

  /// Asks the daemon for a session, and throws if it refuses. Any thread may call it.
  std::shared_ptr<Session> connect(wire::Connect request);
  /// Does the same for a region. A session `for_kernels` has a ring that a GPU writes.
  std::shared_ptr<Session> connect_to_region(const wire::RegionQuery& target, bool for_kernels);

  // Only the connection's watching thread calls the next three.
  /// Takes a session that a peer has opened. If that fails, the session is closed and the peer sees it end.
  void accept(EndpointConnection::Response& event);
  /// Ends the session that the daemon has closed.
  void end(std::uint64_t id, const Failure& why);
  /// Ends every session, since the daemon is lost.
  void end_all(const Failure& why);

 private:
  /// An endpoint that connects to itself has two sessions with one id.
  using Sessions = std::multimap<std::uint64_t, std::weak_ptr<Session>>;

  std::shared_ptr<Session> add(EndpointConnection::Response& response);
  /// The caller holds `mutex_`.
  void end_range(Sessions::iterator first, Sessions::iterator last, const Failure& why);

  EndpointConnection& connection_;
  ProgressEngine& engine_;
  const Identity& identity_;
  std::mutex mutex_;  // guards `sessions_`
  Sessions sessions_;
  std::shared_ptr<Doorbell> doorbell_;  // of the current daemon; only the watching thread uses it
};

}  // namespace farheap::client
