// Knows which node has each of the cluster's regions, and gives out their names. Every daemon has one, and
// all use that of the daemon that they agree on.
//
// It stores nothing that its nodes could not tell it again. Each numbers its petitions, so a directory that
// has missed one, or is new, notices and has that node list everything afresh.
//
// A name has at most one entry. The entry stays while its node is silent, for the name's lease, and while
// that node lists afresh. If a node lists a name that has been given away, its region is displaced.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/regions/directory/region_index.hpp"

namespace farheap::daemon {

class Directory {
 public:
  explicit Directory(const NodeContext& node) : node_(node) { forget_all(); }

  void handle(const wire::DirectoryRequest& request);
  void tick();

 private:
  struct NodeState {
    wire::Node node;
    wire::WorkerAddress worker_address;
    std::uint64_t epoch = 0;
    std::uint64_t next = 0;
    wire::DirectoryRequest::Stage stage = wire::DirectoryRequest::RESTORING;
    RunningClock::TimePoint last_heard = RunningClock::now();
    Duration silence{};               // as of the last tick, so that `expire` has seen whatever it says
    std::set<RegionKey> published;    // its published regions
    std::set<RegionKey> transient;    // all else, which ends with its process
    std::set<RegionKey> unconfirmed;  // those of both that it has not listed in this epoch
    std::set<RegionKey> displaced;
  };

  struct Entry {
    wire::RegionRecord record;
    NodeState* state;
  };

  /// Null if the petition is out of sequence.
  NodeState* admit(const wire::DirectoryRequest& request);
  void start_epoch(NodeState& state, const wire::DirectoryRequest& request);
  void set_stage(NodeState& state, wire::DirectoryRequest::Stage stage);
  void claim(NodeState& state, const wire::DirectoryRequest& request);
  void find(const NodeState& state, const wire::DirectoryRequest& request);
  void list_all(const NodeState& state, const wire::DirectoryRequest& request);
  void list(NodeState& state, const wire::RegionRecord& record);
  void erase(const RegionKey& key);
  void answer(const NodeState& state, const wire::DirectoryRequest& request, wire::DirectoryReply reply = {});

  /// Nodes name an embedded registry themselves, perhaps by an alias. Under etcd the office follows their
  /// list.
  bool has_fixed_leader() const;
  bool is_leader() const;
  /// Whether every node that works has had time to speak.
  bool is_settled() const;
  /// Whether it can say yet that something is not there. If not, it does not answer, and is asked again.
  bool knows_what_exists(const NodeState& asker) const;
  bool is_away(const NodeState& state) const { return state.silence > node_.settings.heartbeat_limit; }
  /// Whether the entry's node is about to say if it still has the region.
  bool is_in_doubt(const Entry& entry) const;
  /// "node gpu-1, which has been away for 20 s; ..."
  std::string describe_absence(const std::string& node, Duration time) const;

  /// This daemon's own node is awaited for as long as it takes.
  Duration time_awaited(const std::string& node) const;

  void forget_all();
  /// Returns whether nothing is left of it.
  bool expire(NodeState& state);
  void update_nodes_with_regions();

  const NodeContext& node_;
  std::map<std::string, NodeState> nodes_;  // by name
  RegionIndex<Entry> entries_;
  /// The nodes that may have names which this directory has never heard of, and since when it has waited for
  /// each.
  std::map<std::string, RunningClock::TimePoint> awaited_;
  wire::NodesWithRegions nodes_with_regions_;
  int ticks_as_leader_ = 0;
  RunningClock::TimePoint leader_since_;
  bool has_waited_for_nodes_ = false;
};

}  // namespace farheap::daemon
