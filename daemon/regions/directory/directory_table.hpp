// The directory's data: which node has each region, and how current each node's list is.
//
// A name has at most one entry. The entry stays while its node is silent, until the name's lease ends, and it
// stays while the node sends its list again. If a node lists a name that another region has, one of the two
// is displaced.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/regions/directory/region_index.hpp"

namespace farheap::daemon {

/// Keeps the entries and the nodes' sets of keys consistent with each other. It sends no messages.
class DirectoryTable {
 public:
  /// What the directory knows about one node.
  struct NodeState {
    wire::Node node;
    wire::WorkerAddress worker_address;
    std::uint64_t epoch = 0;
    std::uint64_t next_sequence = 0;
    wire::DirectoryRequest::Stage stage = wire::DirectoryRequest::RESTORING;
    RunningClock::TimePoint last_heard = RunningClock::now();
    Duration silence{};               ///< as of the last tick, so that it agrees with what has expired
    std::set<RegionKey> published;    ///< its published named regions
    std::set<RegionKey> transient;    ///< its other entries, each of which ends with its process
    std::set<RegionKey> unconfirmed;  ///< the entries that it has not listed in this epoch
    std::set<RegionKey> displaced;    ///< its regions that have lost their names
  };

  /// A region and the node that has it.
  struct Entry {
    wire::RegionRecord record;
    NodeState* state;
  };

  /// Which region gets a name that two regions list.
  enum class NameConflict { holder_wins, younger_wins };

  explicit DirectoryTable(const NodeContext& node) : node_(node) {}

  /// Returns the state of the node with this name, which is created if the node is unknown.
  NodeState& state_of(const std::string& name) { return nodes_[name]; }
  /// Returns whether the node with this name has started an epoch.
  bool knows(const std::string& name) const;
  /// Starts the epoch of `request`. The node's entries stay, but are unconfirmed until it lists them again.
  static void start_epoch(NodeState& state, const wire::DirectoryRequest& request);
  /// Records the node's stage. At the last stage, the entries that are still unconfirmed are erased.
  void set_stage(NodeState& state, wire::DirectoryRequest::Stage stage);

  /// Adds or replaces a node's entry. If another region has the name, `conflict` decides which is displaced.
  void list(NodeState& state, const wire::RegionRecord& record, NameConflict conflict);
  /// Erases an entry, if it is this node's.
  void unlist(NodeState& state, const RegionKey& key);

  /// Returns the entry that has the record's name, or its key if it has no name. It may be null.
  const Entry* find_holder(const wire::RegionRecord& record);
  /// These search as the methods of `RegionIndex` do.
  const Entry* find(const wire::RegionQuery& query) { return entries_.find(query); }
  const Entry* find(const wire::RegionQuery& query, const wire::Credentials& asker) {
    return entries_.find(query, asker);
  }
  const std::map<RegionKey, Entry>& entries() const { return entries_.all(); }
  /// Returns the names of the nodes that have published regions. They are valid until the table changes.
  std::set<std::string_view> nodes_with_published_regions() const;

  /// Returns whether the node has been silent for longer than the heartbeat limit.
  bool is_away(const NodeState& state) const { return state.silence > node_.settings.heartbeat_limit; }
  /// Returns whether the entry's node is sending its list again, and has yet to say if it still has the
  /// region.
  bool is_in_doubt(const Entry& entry) const;

  /// Updates each node's silence, erases the entries whose leases have ended, and forgets silent nodes that
  /// have no entries left.
  void expire(RunningClock::TimePoint now);
  /// Forgets all nodes and entries.
  void clear();

 private:
  void erase(const RegionKey& key);
  /// Returns whether the node is away and has no entries left.
  bool expire_entries(NodeState& state);

  const NodeContext& node_;
  std::map<std::string, NodeState> nodes_;  // by name
  RegionIndex<Entry> entries_;
};

}  // namespace farheap::daemon
