// Serves the requests of endpoints, which are the clients that are in no job.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/attach/received_fd.hpp"
#include "daemon/regions/directory/directory_client.hpp"
#include "daemon/regions/endpoint_state.hpp"
#include "daemon/regions/session/sessions.hpp"
#include "daemon/regions/store/region_store.hpp"

namespace farheap::daemon {

/// Carries out each request with the store, the directory and the sessions, and answers the client. It runs
/// on the event loop.
class EndpointRequests {
 public:
  EndpointRequests(const NodeContext& node, DirectoryClient& directory_client, RegionStore& store,
                   Sessions& sessions)
      : node_(node), directory_client_(directory_client), store_(store), sessions_(sessions) {}

  /// Serves one request. Unless this throws, the client gets an answer, at once or later.
  void serve(ClientId client, const wire::EndpointRequest& request, ReceivedFd& received_fd);
  /// Drops a reference or closes a session. A region ends when its maker drops the reference.
  void close(ClientId client, const wire::Close& what);
  /// Drops all references and sessions of a client that has gone. It ignores a client that is not an
  /// endpoint.
  void forget(ClientId client);
  /// Drops every reference to a region that has ended. If the region was ready, it tells those clients why.
  void notify_closed(const StoredRegion& region, const Failure& why);

 private:
  void add_region(ClientId client, std::uint64_t ref, wire::AddRegion request);
  void open(ClientId client, std::uint64_t ref, const wire::RegionQuery& query);
  void check_path(ClientId client, std::uint64_t ref, const wire::BindGpu& reader);
  void publish(ClientId client, std::uint64_t ref, std::uint64_t time_to_live_ns);
  void withdraw(ClientId client, std::uint64_t ref);
  void remove(ClientId client, const std::string& name);
  void list(ClientId client);

  /// Looks in the store first, so that a node needs no directory for its own regions while their names are
  /// leased. If `then` throws, the client is refused.
  void find(ClientId client, const wire::RegionQuery& query,
            std::function<void(const wire::RegionLocation&)> then);
  /// Wraps `then` so that the client is refused if the reply has an error or `then` throws. `then` is skipped
  /// if the client has gone.
  DirectoryClient::OnReply for_client(ClientId client, DirectoryClient::OnReply then);
  /// Runs `step` under the same rules, with `failure` in place of the reply's error.
  void step_for(ClientId client, const std::optional<Failure>& failure, const Task& step);
  /// Adds a reference, and answers the client once the region is ready.
  void add_ref(ClientId client, std::uint64_t ref, StoredRegion& region, bool passes_memory);
  StoredRegion& referenced_region(ClientId client, std::uint64_t ref);
  void release(ClientId client, std::uint64_t ref, Code code, std::string_view how);

  const NodeContext& node_;
  DirectoryClient& directory_client_;
  RegionStore& store_;
  Sessions& sessions_;
  std::map<ClientId, EndpointState> endpoints_;
};

}  // namespace farheap::daemon
