// Decides whether this daemon's directory is the one that the cluster uses, and whether it has been so for
// long enough to trust what it knows.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"

namespace farheap::daemon {

/// The leader is the daemon at `Membership::leader_address`.
class DirectoryLeadership {
 public:
  explicit DirectoryLeadership(const NodeContext& node) : node_(node) {}

  /// Returns whether the settings name the leader, as they do with an embedded registry. With etcd the leader
  /// follows the list of nodes, and can change.
  bool has_fixed_leader() const;
  /// Returns whether this daemon should answer directory requests. With a fixed leader that is always so,
  /// because a node may know the leader by an alias and sends requests only there.
  bool is_leader() const;
  /// Returns whether every working node has had time to send a request to this leader.
  bool is_settled() const;

  /// Counts one tick of the event loop for which this daemon is the leader.
  void tick(RunningClock::TimePoint now);
  /// Forgets the time that this daemon has been the leader.
  void reset();

 private:
  const NodeContext& node_;
  int ticks_as_leader_ = 0;
  RunningClock::TimePoint leader_since_;
  bool has_waited_for_nodes_ = false;
};

}  // namespace farheap::daemon
