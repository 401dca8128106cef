// Divides a team's ranks into groups.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "farheap/impl/collectives/team_table.hpp"

namespace farheap::client {

/// Owns the lists that an `impl::Topology` points to.
class TeamLayout {
 public:
  /// `nodes` has the number of each rank's node, by the rank's index in the team.
  explicit TeamLayout(std::span<const std::uint32_t> nodes) : positions_(nodes.size()) {
    std::map<std::uint32_t, std::vector<std::uint16_t>> by_node;
    for (std::size_t index = 0; index < nodes.size(); ++index)
      by_node[nodes[index]].push_back(static_cast<std::uint16_t>(index));
    nodes_ = static_cast<int>(by_node.size());
    for (const auto& [node, indices] : by_node) add_node(indices);
    group_starts_.push_back(static_cast<std::uint16_t>(members_.size()));
    for (std::size_t position = 0; position < members_.size(); ++position)
      positions_[members_[position]] = static_cast<std::uint16_t>(position);
  }

  /// Returns the team as the rank with this index sees it.
  impl::Topology topology(int index) const {
    impl::Topology team{.index = index,
                        .size = static_cast<int>(members_.size()),
                        .position = positions_[index],
                        .groups = static_cast<int>(group_starts_.size()) - 1,
                        .nodes = nodes_,
                        .smallest_group = smallest_group_,
                        .largest_group = largest_group_,
                        .members = members_.data(),
                        .positions = positions_.data(),
                        .group_starts = group_starts_.data()};
    team.group = team.group_at(team.position);
    return team;
  }

 private:
  /// A node with too many ranks for one group gets several of nearly equal size.
  void add_node(const std::vector<std::uint16_t>& indices) {
    const auto ranks = static_cast<int>(indices.size());
    const int groups = (ranks + impl::kMaxFanOut - 1) / impl::kMaxFanOut;
    for (int group = 0; group < groups; ++group)
      group_starts_.push_back(static_cast<std::uint16_t>(members_.size() + ranks * group / groups));
    members_.insert(members_.end(), indices.begin(), indices.end());
    smallest_group_ = std::min(smallest_group_, ranks / groups);
    largest_group_ = std::max(largest_group_, (ranks + groups - 1) / groups);
  }

  std::vector<std::uint16_t> members_;
  std::vector<std::uint16_t> positions_;
  std::vector<std::uint16_t> group_starts_;
  int nodes_ = 0;
  int smallest_group_ = impl::kMaxFanOut;
  int largest_group_ = 0;
};

}  // namespace farheap::client
