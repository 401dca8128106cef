// The rest of the daemon's one interface to regions, endpoints and sessions.
#pragma once

#include <string>

#include "daemon/regions/directory/directory.hpp"
#include "daemon/regions/directory/directory_client.hpp"
#include "daemon/regions/endpoint_requests.hpp"
#include "daemon/regions/session/sessions.hpp"
#include "daemon/regions/store/region_store.hpp"

namespace farheap::daemon {

/// Owns the directory, the store and the sessions, and routes requests, messages and ticks to them. It runs
/// on the event loop.
class RegionService {
 public:
  /// Starts to restore the published regions of the previous daemon.
  RegionService(const NodeContext& node, KeeperMode keeper);

  /// These three pass a client's request or its disconnection to `EndpointRequests`.
  void serve(ClientId client, const wire::EndpointRequest& request, ReceivedFd& received_fd) {
    requests_.serve(client, request, received_fd);
  }
  void close(ClientId client, const wire::Close& what) { requests_.close(client, what); }
  void forget(ClientId client) { requests_.forget(client); }

  /// Handles a message about regions or sessions, and returns false for any other message.
  bool handle(const std::string& sender, const wire::PeerMessage& message);
  /// Tells the directory client and the sessions that another daemon has answered, restarted or been lost.
  void on_peer_event(const PeerEvent& event);
  /// Closes a session in which the worker has found a fault. It does nothing if `id` is not a session's.
  void fail_session(JobId id, const std::string& reason) { sessions_.fail(id, reason); }
  /// Handles expiries, timeouts and heartbeats. Call it several times within the heartbeat limit.
  void tick();

  /// Returns whether the node has any region, or may still get some from its keeper.
  bool has_regions() { return !store_.regions().all().empty() || !store_.is_restored(); }
  /// Records that the previous daemon crashed, so that its clients get time to restore their names. Call it
  /// before the event loop runs.
  void note_predecessor() { directory_client_.note_predecessor(); }
  /// Drops the published regions because the daemon is stopping permanently. It returns whether messages to
  /// the directory must be flushed before the daemon exits.
  bool drop_regions() { return store_.drop_published(); }
  RegionPersistence& persistence() { return store_.persistence(); }

 private:
  /// Removes a region of this node at the request of the daemon at `asker`, which may be this one.
  void remove_here(const std::string& asker, const wire::Removal& removal);

  NodeContext node_;
  Directory directory_{node_};
  DirectoryClient directory_client_{node_, [this](const RegionKey& key) { store_.displace(key); }};
  RegionStore store_;
  Sessions sessions_{node_, store_};
  EndpointRequests requests_{node_, directory_client_, store_, sessions_};
};

}  // namespace farheap::daemon
