// The list of a cluster's nodes. It remembers its latest changes, so that a node which has one version needs
// to receive only the difference.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "common/failure.hpp"
#include "common/random.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// Every change gives the list a new version.
class MemberList {
 public:
  /// Adds a node, or replaces the node of the same name.
  void put(const wire::Node& node);
  /// Removes the node of this name, if there is one.
  void erase(const std::string& name);
  /// Returns the nodes, indexed by name.
  const std::map<std::string, wire::Node>& nodes() const { return nodes_; }

  /// Returns the changes since `version`. It returns the whole list instead if that version is unknown, or if
  /// the changes would be longer.
  wire::Members since(std::uint64_t version) const;

 private:
  void record_change(const std::string& name);

  std::map<std::string, wire::Node> nodes_;
  std::uint64_t version_ =
      random_id();                   // random, so that another list's version is not mistaken for one of this
  std::deque<std::string> changed_;  // the name that each version changed, with the newest last
};

/// Returns the error for two live daemons that have the same node name.
Failure name_clash(const wire::Node& holder, const wire::Node& newcomer);

}  // namespace farheap::daemon
