// The nodes of a cluster, with their latest changes, so that a node that knows one edition gets only what is
// new.
#pragma once

#include <deque>
#include <map>
#include <string>

#include "common/failure.hpp"
#include "common/random.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

class MemberList {
 public:
  void put(const wire::Node& node);
  void erase(const std::string& name);
  /// By name.
  const std::map<std::string, wire::Node>& nodes() const { return nodes_; }

  /// The changes since that edition, or the whole list if they are not known or no shorter.
  wire::Members since(std::uint64_t version) const;

 private:
  void record_change(const std::string& name);

  std::map<std::string, wire::Node> nodes_;
  std::uint64_t version_ = random_id();  // so that no edition of another list passes for one of this
  std::deque<std::string> changed_;      // the name that made each edition; the last is the current one's
};

Failure name_clash(const wire::Node& holder, const wire::Node& newcomer);

}  // namespace farheap::daemon
