#include "daemon/cluster/registry/member_list.hpp"

namespace farheap::daemon {

void MemberList::put(const wire::Node& node) {
  nodes_[node.name()] = node;
  record_change(node.name());
}

void MemberList::erase(const std::string& name) {
  if (nodes_.erase(name) > 0) record_change(name);
}

void MemberList::record_change(const std::string& name) {
  ++version_;
  changed_.push_back(name);
  while (changed_.size() > nodes_.size()) changed_.pop_front();
}

wire::Members MemberList::since(std::uint64_t version) const {
  wire::Members members;
  members.set_version(version_);
  const std::uint64_t behind = version_ - version;
  if (behind > changed_.size()) {
    for (const auto& [name, node] : nodes_) *members.add_nodes() = node;
    return members;
  }
  members.set_since(version);
  for (auto name = changed_.end() - static_cast<std::ptrdiff_t>(behind); name != changed_.end(); ++name) {
    if (const auto node = nodes_.find(*name); node != nodes_.end()) {
      *members.add_nodes() = node->second;
    } else {
      members.add_departed(*name);
    }
  }
  return members;
}

Failure name_clash(const wire::Node& holder, const wire::Node& newcomer) {
  return Failure(Code::invalid_argument, "the daemons at ", holder.address(), " and ", newcomer.address(),
                 " are both named ", quote(newcomer.name()), "; give each its own --node");
}

}  // namespace farheap::daemon
