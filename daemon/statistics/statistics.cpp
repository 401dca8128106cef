#include "daemon/statistics/statistics.hpp"

#include <set>

namespace farheap::daemon {

Statistics::Statistics(bool is_enabled, std::size_t workers, std::size_t rails) {
  while (is_enabled && workers_.size() < workers) workers_.push_back(std::make_shared<WorkerStats>(rails));
}

JobStats Statistics::stats_for(const JobLayout& layout) {
  if (workers_.empty()) return {};
  const WorkerId own = layout.own().id;
  JobStats stats{workers_.at(own.worker)};
  for (const WorkerAddress& worker_address : layout.workers) {
    std::shared_ptr<ByteCounts<Counter64>>& flow = stats.peers.emplace_back();
    if (worker_address.id.incarnation == own.incarnation) continue;
    Peer& peer = peers_[worker_address.node];
    while (peer.flows.size() < workers_.size())
      peer.flows.push_back(std::make_shared<ByteCounts<Counter64>>());
    peer.last_used = Clock::now();
    flow = peer.flows[own.worker];
  }
  return stats;
}

void Statistics::count_end(const Work& work, std::optional<Cause> failure) {
  ended_ += work;
  if (failure) ++failures_.at(static_cast<std::size_t>(*failure));
}

void Statistics::on_peer_event(const PeerEvent& event, Clock::time_point now) {
  if (workers_.empty()) return;
  Contact& contact = contacts_[event.address];
  contact.is_up = event.incarnation != Incarnation{};
  contact.last_known = now;
}

void Statistics::tick(const wire::Members& members, Clock::time_point now) {
  if (!contacts_.empty()) follow_registry(members, now);
  for (auto& [name, peer] : peers_) {
    if (std::ranges::any_of(peer.flows, [](const auto& flow) { return flow.use_count() > 1; }))
      peer.last_used = now;
  }
  std::erase_if(peers_, [&](const auto& peer) { return now - peer.second.last_used > kRetention; });
  std::erase_if(contacts_, [&](const auto& contact) { return now - contact.second.last_known > kRetention; });
}

/// Daemons call each other only while they share a job, so at other times only the registry knows that one
/// has gone or come back.
void Statistics::follow_registry(const wire::Members& members, Clock::time_point now) {
  std::set<const Contact*> listed;
  for (const wire::Node& node : members.nodes()) {
    const auto entry = contacts_.find(node.address());
    if (entry == contacts_.end()) continue;
    Contact& contact = entry->second;
    const Incarnation incarnation{node.incarnation()};
    const bool is_back = !contact.name.empty() && contact.listed_as != incarnation;
    contact.listed_as = incarnation;
    contact.name = node.name();
    contact.is_up |= is_back;
    if (contact.is_up) contact.last_known = now;
    listed.insert(&contact);
  }
  for (auto& [address, contact] : contacts_) {
    if (contact.name.empty() || listed.contains(&contact)) continue;
    contact.is_up = false;
    contact.listed_as = {};
  }
}

void Statistics::add_to(MetricsSnapshot& snapshot) const {
  snapshot.started = started_;
  snapshot.work += ended_;
  snapshot.failures = failures_;
  for (const auto& worker : workers_) {
    for (std::size_t rail = 0; rail < worker->nics.size(); ++rail)
      snapshot.nics.at(rail).flow += worker->nics[rail];
    for (std::size_t size = 0; size < snapshot.latencies.size(); ++size)
      snapshot.latencies.at(size) += worker->latencies.at(size);
  }
  for (const auto& [name, peer] : peers_) {
    for (const auto& flow : peer.flows) snapshot.peer_flows[name] += *flow;
  }
  // A node that has come back at another address is two contacts for a while.
  for (const auto& [address, contact] : contacts_) {
    if (!contact.name.empty()) snapshot.peers_up[contact.name] |= contact.is_up;
  }
}

}  // namespace farheap::daemon
