#include "daemon/cluster/registry/roster.hpp"

#include <algorithm>

#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

void check_can_talk(const wire::Enrolment& a, const wire::Enrolment& b) {
  if (a.station().dialect() == b.station().dialect()) return;
  throw Failure(Code::incompatible, "node ", a.node().name(), " speaks ", a.station().dialect(), " and node ",
                b.node().name(), ' ', b.station().dialect(),
                ", so they cannot exchange data; `farheap status` on ",
                "each says why, and the same transport, interface and library on both mend it");
}

}  // namespace

wire::Roster make_roster(const std::map<std::uint32_t, wire::Enrolment>& ranks, bool is_new) {
  wire::Roster roster;
  const wire::Enrolment& first = ranks.begin()->second;
  roster.set_uid(first.uid());
  roster.set_name(first.join().name());

  std::map<std::uint64_t, std::uint32_t> nodes;  // by incarnation
  for (const auto& [rank, enrolment] : ranks) {
    check_can_talk(first, enrolment);
    if (nodes.emplace(enrolment.node().incarnation(), roster.nodes_size()).second)
      *roster.add_nodes() = enrolment.node();
  }

  for (std::uint32_t rank = 0; rank < first.join().size(); ++rank)
    roster.add_seats()->set_is_lost(!ranks.contains(rank));

  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> stations;  // by node and worker
  for (const auto& [rank, enrolment] : ranks) {
    const std::uint32_t node = nodes[enrolment.node().incarnation()];
    const wire::Station& station = (is_new && nodes.size() == 1 ? first : enrolment).station();
    const auto [position, is_first] =
        stations.emplace(std::pair(node, station.worker()), roster.stations_size());
    if (is_first) (*roster.add_stations() = station).set_node(node);
    wire::Roster::Seat& seat = *roster.mutable_seats(static_cast<int>(rank));
    seat.set_node(node);
    seat.set_client(enrolment.client());
    seat.set_station(position->second);
  }
  return roster;
}

JobLayout lay_out(JobId id, const wire::Roster& roster) {
  JobLayout layout{.id = id};
  for (const wire::Station& listed : roster.stations()) {
    const wire::Node& node = roster.nodes(static_cast<int>(listed.node()));
    Station& station =
        layout.stations.emplace_back(Station{node.name(),
                                             {Incarnation{node.incarnation()}, listed.worker()},
                                             {},
                                             listed.takes_loans(),
                                             listed.never_pulls()});
    for (const wire::Station::Port& port : listed.ports())
      station.ports.push_back({port.nic(), port.network(), port.address(), port.is_near()});
  }
  for (const wire::Roster::Seat& seat : roster.seats())
    layout.station_of.push_back(seat.is_lost() ? JobLayout::kLost : seat.station());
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
