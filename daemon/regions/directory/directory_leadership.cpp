#include "daemon/regions/directory/directory_leadership.hpp"

#include <algorithm>

namespace farheap::daemon {
namespace {

/// The first tick may come at once, so three ticks span two whole periods. Every node sends a request in each
/// period.
constexpr int kTicksToSettle = 3;
/// A node reconnects to a daemon that was away at least every 600 ms, and starts over after each heartbeat
/// limit.
constexpr Duration kLongestRedial = std::chrono::milliseconds(800);

}  // namespace

bool DirectoryLeadership::has_fixed_leader() const {
  return node_.membership.leader_address() == node_.membership.registry();
}

bool DirectoryLeadership::is_leader() const {
  const Membership& membership = node_.membership;
  return has_fixed_leader() ||
         (membership.leader_address() == node_.self.address() && !membership.members().nodes().empty());
}

/// With a `restart_grace` of 0, a daemon is assumed to be the first directory of its cluster.
bool DirectoryLeadership::is_settled() const {
  if (has_fixed_leader() && node_.settings.restart_grace == Duration()) return true;
  return node_.self.address().empty() || has_waited_for_nodes_;
}

void DirectoryLeadership::tick(RunningClock::TimePoint now) {
  if (ticks_as_leader_ == 0) leader_since_ = now;
  ticks_as_leader_ = std::min(ticks_as_leader_ + 1, kTicksToSettle);
  const Duration redial = std::min(kLongestRedial, node_.settings.heartbeat_limit * 6 / 5);
  has_waited_for_nodes_ = ticks_as_leader_ == kTicksToSettle && now - leader_since_ >= redial;
}

void DirectoryLeadership::reset() {
  ticks_as_leader_ = 0;
  has_waited_for_nodes_ = false;
}

}  // namespace farheap::daemon
