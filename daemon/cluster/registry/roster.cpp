#include "daemon/cluster/registry/roster.hpp"

#include <algorithm>

#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

void check_same_wire_protocol(const wire::JoinRequest& a, const wire::JoinRequest& b) {
  if (a.worker_address().wire_protocol() == b.worker_address().wire_protocol()) return;
  throw Failure(Code::incompatible, "node ", a.node().name(), " speaks ", a.worker_address().wire_protocol(),
                " and node ", b.node().name(), ' ', b.worker_address().wire_protocol(),
                ", so they cannot exchange data; `farheap status` on ",
                "each says why. To fix it, use the same transport, interface, library and seal_data on both");
}

}  // namespace

wire::Roster make_roster(const std::map<std::uint32_t, wire::JoinRequest>& ranks, bool is_new) {
  wire::Roster roster;
  const wire::JoinRequest& first = ranks.begin()->second;
  roster.set_uid(first.uid());
  roster.set_name(first.join().name());
  if (is_new) roster.set_max_heap(first.join().max_heap());

  std::map<std::uint64_t, std::uint32_t> nodes;  // by incarnation
  for (const auto& [rank, join_request] : ranks) {
    check_same_wire_protocol(first, join_request);
    if (nodes.emplace(join_request.node().incarnation(), roster.nodes_size()).second)
      *roster.add_nodes() = join_request.node();
  }

  for (std::uint32_t rank = 0; rank < first.join().size(); ++rank)
    roster.add_ranks()->set_is_lost(!ranks.contains(rank));

  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> workers;  // by node and worker
  for (const auto& [rank, join_request] : ranks) {
    const std::uint32_t node = nodes[join_request.node().incarnation()];
    const wire::WorkerAddress& worker_address =
        (is_new && nodes.size() == 1 ? first : join_request).worker_address();
    const auto [position, is_first] =
        workers.emplace(std::pair(node, worker_address.worker()), roster.workers_size());
    if (is_first) {
      wire::WorkerAddress& added = *roster.add_workers();
      added = worker_address;
      added.set_node(node);
    }
    wire::Roster::RankEntry& entry = *roster.mutable_ranks(static_cast<int>(rank));
    entry.set_node(node);
    entry.set_client(join_request.client());
    entry.set_worker_index(position->second);
  }
  return roster;
}

JobLayout make_layout(JobId id, const wire::Roster& roster) {
  JobLayout layout{.id = id};
  for (const wire::WorkerAddress& listed : roster.workers()) {
    const wire::Node& node = roster.nodes(static_cast<int>(listed.node()));
    WorkerAddress& worker_address =
        layout.workers.emplace_back(WorkerAddress{node.name(),
                                                  {Incarnation{node.incarnation()}, listed.worker()},
                                                  {},
                                                  listed.supports_rndv(),
                                                  listed.never_pulls()});
    for (const wire::WorkerAddress::NicAddress& nic : listed.nics())
      worker_address.nics.push_back({nic.nic(), nic.network(), nic.address(), nic.is_near()});
  }
  for (const wire::Roster::RankEntry& entry : roster.ranks())
    layout.worker_index_of.push_back(entry.is_lost() ? JobLayout::kLost : entry.worker_index());
  return layout;
}

std::optional<std::uint32_t> find_node(const wire::Roster& roster, std::uint64_t incarnation) {
  for (int node = 0; node < roster.nodes_size(); ++node) {
    if (roster.nodes(node).incarnation() == incarnation) return node;
  }
  return std::nullopt;
}

bool is_team_of(Rank member, const google::protobuf::RepeatedField<std::uint32_t>& team, int size) {
  return team.empty() || (std::adjacent_find(team.begin(), team.end(), std::greater_equal()) == team.end() &&
                          *team.rbegin() < static_cast<std::uint32_t>(size) &&
                          std::binary_search(team.begin(), team.end(), index(member)));
}

}  // namespace farheap::daemon
