// The directory of regions. It knows which node has each region of the cluster, and it gives out their names.
// Every daemon has a directory, and all nodes use that of the leader.
//
// The directory stores nothing that its nodes could not send again. Each request has a sequence number. If
// the directory sees a gap, or is new, it asks the node to send its whole list again in a new epoch.
#pragma once

#include <map>
#include <string>

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/regions/directory/directory_leadership.hpp"
#include "daemon/regions/directory/directory_table.hpp"

namespace farheap::daemon {

/// Answers the requests of every node's `DirectoryClient`. It runs on the event loop.
class Directory {
 public:
  explicit Directory(const NodeContext& node) : node_(node) { forget_all(); }

  /// Applies and answers a request. If this daemon is not the leader, or cannot know the answer yet, it stays
  /// silent and the node asks again.
  void handle(const wire::DirectoryRequest& request);
  /// Ends the leases of silent nodes, and forgets everything if this daemon is not the leader.
  void tick();

 private:
  using NodeState = DirectoryTable::NodeState;
  using Entry = DirectoryTable::Entry;

  /// Returns the state of the request's node. If the request is out of sequence, it asks the node for a new
  /// epoch and returns null.
  NodeState* admit(const wire::DirectoryRequest& request);
  void start_epoch(NodeState& state, const wire::DirectoryRequest& request);
  void list(NodeState& state, const wire::RegionRecord& record);
  void claim(NodeState& state, const wire::DirectoryRequest& request);
  void find(const NodeState& state, const wire::DirectoryRequest& request);
  void list_all(const NodeState& state, const wire::DirectoryRequest& request);
  void answer(const NodeState& state, const wire::DirectoryRequest& request, wire::DirectoryReply reply = {});

  /// Returns whether the directory knows enough to say that a region does not exist.
  bool knows_what_exists(const NodeState& asker) const;
  /// Returns a text like "node gpu-1, which has been away for 20 s; ...".
  std::string describe_absence(const std::string& node, Duration time) const;
  /// Returns 0 for this daemon's own node, so that the wait for it never times out.
  Duration time_awaited(const std::string& node) const;

  void forget_all();
  void update_nodes_with_regions();

  const NodeContext& node_;
  DirectoryLeadership leadership_{node_};
  DirectoryTable table_{node_};
  /// The nodes that may have names which this directory has not heard of, each with the time at which the
  /// wait for it began.
  std::map<std::string, RunningClock::TimePoint> awaited_;
  wire::NodesWithRegions nodes_with_regions_;
};

}  // namespace farheap::daemon
