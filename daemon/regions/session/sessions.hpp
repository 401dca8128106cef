// This node's ends of ties. To the worker a tie is a job like any other, so whatever goes wrong in one
// touches no other. proto/regions.hpp says what its ranks are.
//
// The caller's daemon sets up its end, and then calls the callee's. So each end is ready before its first
// frame.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/regions/store/region_store.hpp"

namespace farheap::daemon {

class Sessions {
 public:
  Sessions(const NodeContext& node, RegionStore& store) : node_(node), store_(store) {}
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  /// Returns once the worker has dropped every tie. Clients reuse their memory as soon as the daemon hangs
  /// up.
  ~Sessions();

  /// Answers the client, unless it throws.
  void connect(ClientId client, const wire::Credentials& asker, const wire::Connect& request,
               const wire::RegionLocation& target);
  void handle(const std::string& sender, JobId id, const wire::SessionMessage& message);

  /// Makes an export a local side in all the ties of its endpoint, and calls `then` once it is.
  void add_export(const StoredRegion& region, Task then);
  std::size_t count_exports(ClientId client) const;
  /// Ends the ties that lead to it, and takes it out of its endpoint's own.
  void end_region(const StoredRegion& region, const Failure& why);
  void disconnect(ClientId client, JobId id);
  void forget(ClientId client);
  /// The worker has found something wrong, perhaps with no tie at all.
  void fail(JobId id, const std::string& reason);
  void on_peer_event(const PeerEvent& event);
  void tick();

 private:
  using EndId = std::pair<JobId, Rank>;

  struct End {
    std::optional<ClientId> client;  // none at a region
    RegionKey target;
    std::uint64_t peer;  // the endpoint at the other end, if it is one
    std::string remote_name;
    wire::Node remote_node;
    QuotaReservation reservation;
    std::optional<Producer> producer;     // none at a region
    std::vector<Attachment> descriptors;  // until its client has been given them
    std::uint64_t serial = 0;             // in the order of opening

    /// Kernels stage their local side.
    bool uses_exports() const { return producer == Producer::host; }
  };

  /// The ends that lead to one other daemon, and have been accepted.
  struct RemoteNode {
    std::map<std::uint64_t, EndId> ends;  // by serial
    bool has_lost_one = false;
  };

  struct EndpointSessions {
    std::set<EndId> ends;
    std::set<RegionKey> exports;
    std::shared_ptr<EndpointDoorbell> doorbell;
    /// All of its ties share these, and only the worker touches them. Each tie is lent the exports on a GPU,
    /// which it must keep for as long as its own copies run.
    std::shared_ptr<RankMemory::Regions> host_exports = std::make_shared<RankMemory::Regions>();
  };

  /// Throws before it has changed anything. `producer` is empty for the end at a region.
  void open_end(EndId id, End end, const wire::SessionMessage::Open& open, std::optional<Producer> producer,
                const Rails& rails);
  const std::shared_ptr<EndpointDoorbell>& doorbell_of(ClientId client);
  void start_probing(EndId id);
  void stop_probing(const End& end);
  void time_out_connects();
  void install_gpu_export(EndId id, const StoredRegion& region);
  void accept(JobId id, const wire::SessionMessage::Open& open);
  void accept_at(const StoredRegion& target, JobId id, const wire::SessionMessage::Open& open);
  void send_to_client(EndId id);
  /// `here` is for this end's client, and `there` for the other's.
  void close(EndId id, const std::optional<wire::Closed>& here, const std::optional<wire::Closed>& there);
  void send(const std::string& address, EndId to, wire::SessionMessage message);
  /// Runs `task` on the loop once the worker has made the changes so far.
  void after_worker(Task task);

  const NodeContext& node_;
  RegionStore& store_;
  std::map<EndId, End> ends_;
  std::set<std::pair<RegionKey, JobId>> by_target_;  // those ends, by their target
  std::map<ClientId, EndpointSessions> endpoints_;
  std::map<EndId, RunningClock::TimePoint>
      connecting_;                                  // that the callee has yet to accept, with their deadlines
  std::map<std::string, RemoteNode> remote_nodes_;  // by address
  std::uint64_t last_serial_ = 0;
};

}  // namespace farheap::daemon
