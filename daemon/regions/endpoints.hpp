// The clients that are in no job: what they ask, and what they hold. All that the node knows of regions is
// behind this.
#pragma once

#include "daemon/regions/directory/directory.hpp"
#include "daemon/regions/session/sessions.hpp"

namespace farheap::daemon {

class Endpoints {
 public:
  Endpoints(const NodeContext& node, KeeperMode keeper);

  void serve(ClientId client, const wire::EndpointRequest& request, ReceivedFd& received_fd);
  void close(ClientId client, const wire::Close& what);
  void forget(ClientId client);

  /// Returns false if the note is about something else.
  bool handle(const std::string& sender, const wire::PeerMessage& message);
  void on_peer_event(const PeerEvent& event);
  void fail_session(JobId id, const std::string& reason) { sessions_.fail(id, reason); }
  void tick();
  bool has_regions() { return !store_.regions().all().empty() || !store_.is_restored(); }
  /// The clients of a daemon that has crashed get time to bring back their names.
  void note_predecessor() { directory_client_.note_predecessor(); }
  /// The daemon is stopping for good. Returns whether the directory has to hear of that.
  bool drop_regions() { return store_.drop_published(); }
  RegionPersistence& persistence() { return store_.persistence(); }

 private:
  struct EndpointState {
    wire::Credentials credentials;
    Offers offers;
    std::string gpu;  // of its exports, which one stream must reach
    std::map<std::uint64_t, RegionKey> refs;
  };

  Offers take_offers(EndpointState& endpoint) const;
  void offer(ClientId client, std::uint64_t bytes, ReceivedFd& memory);
  void add_region(ClientId client, std::uint64_t ref, wire::AddRegion request);
  void check_may_add(EndpointState& endpoint, const wire::AddRegion& request) const;
  static void check_may_add_ref(const EndpointState& endpoint, std::uint64_t ref);
  void open(ClientId client, std::uint64_t ref, const wire::RegionQuery& query);
  void check_path(ClientId client, std::uint64_t ref, const wire::BindGpu& reader);
  void publish(ClientId client, std::uint64_t ref, std::uint64_t time_to_live_ns);
  void withdraw(ClientId client, std::uint64_t ref);
  void remove(ClientId client, const std::string& name);
  void remove_here(const std::string& asker, const wire::Removal& removal);
  void list(ClientId client);

  /// Looks here first, so that a node's own regions need no directory while their names hold. What `then`
  /// throws goes to the client.
  void find(ClientId client, const wire::RegionQuery& query,
            std::function<void(const wire::RegionLocation&)> then);
  /// Refuses the client if the finding has a problem, or `then` throws. Does nothing if the client has gone.
  DirectoryClient::OnReply for_client(ClientId client, DirectoryClient::OnReply then);
  /// The same for a step that has no finding.
  void step_for(ClientId client, const std::optional<Failure>& failure, const Task& step);
  /// Answers the client once the region is ready.
  void add_ref(ClientId client, std::uint64_t ref, StoredRegion& region, bool passes_memory);
  StoredRegion& referenced_region(ClientId client, std::uint64_t ref);
  void release(ClientId client, std::uint64_t ref, Code code, std::string_view how);
  void notify_closed(const StoredRegion& region, const Failure& why);

  NodeContext node_;
  Directory directory_{node_};
  DirectoryClient directory_client_{node_, [this](const RegionKey& key) { store_.displace(key); }};
  RegionStore store_;
  Sessions sessions_{node_, store_};
  std::map<ClientId, EndpointState> endpoints_;
};

}  // namespace farheap::daemon
