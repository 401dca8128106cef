#include "daemon/regions/directory/directory_table.hpp"

#include <utility>
#include <vector>

#include "daemon/base/log.hpp"
#include "daemon/regions/directory/name_lease.hpp"

namespace farheap::daemon {
namespace {

/// A region that is not yet published counts as the youngest.
bool is_younger(const wire::RegionRecord& one, const wire::RegionRecord& other) {
  return is_published(other) && (!is_published(one) || one.published_unix_ns() > other.published_unix_ns());
}

}  // namespace

bool DirectoryTable::knows(const std::string& name) const {
  const auto found = nodes_.find(name);
  return found != nodes_.end() && !found->second.node.name().empty();
}

void DirectoryTable::start_epoch(NodeState& state, const wire::DirectoryRequest& request) {
  state.node = request.node();
  state.worker_address = request.worker_address();
  state.epoch = request.epoch();
  state.next_sequence = 0;
  state.stage = wire::DirectoryRequest::RESTORING;
  state.unconfirmed = state.published;
  state.unconfirmed.insert(state.transient.begin(), state.transient.end());
  state.displaced.clear();
}

void DirectoryTable::set_stage(NodeState& state, wire::DirectoryRequest::Stage stage) {
  state.stage = stage;
  if (stage != wire::DirectoryRequest::COMPLETE) return;
  for (const RegionKey& key : std::exchange(state.unconfirmed, {})) erase(key);
}

void DirectoryTable::list(NodeState& state, const wire::RegionRecord& record, NameConflict conflict) {
  const RegionKey key = key_of(record);
  erase(key);
  state.displaced.erase(key);
  if (const Entry* holder = find_holder(record)) {
    if (conflict == NameConflict::holder_wins || !is_younger(record, holder->record)) {
      state.displaced.insert(key);
      return;
    }
    holder->state->displaced.insert(key_of(holder->record));
    erase(key_of(holder->record));
  }
  std::set<RegionKey>& keys = is_published_region(record) ? state.published : state.transient;
  keys.insert(key);
  entries_.insert({record, &state});
}

void DirectoryTable::unlist(NodeState& state, const RegionKey& key) {
  state.displaced.erase(key);
  const Entry* entry = entries_.find(key);
  if (entry != nullptr && entry->state == &state) erase(key);
}

void DirectoryTable::erase(const RegionKey& key) {
  const Entry* entry = entries_.find(key);
  if (entry == nullptr) return;
  NodeState& state = *entry->state;
  for (std::set<RegionKey>* keys : {&state.published, &state.transient, &state.unconfirmed}) keys->erase(key);
  entries_.erase(key);
}

const DirectoryTable::Entry* DirectoryTable::find_holder(const wire::RegionRecord& record) {
  wire::RegionQuery query = query_for(record);
  query.set_name(record.name());
  return entries_.find(query);
}

std::set<std::string_view> DirectoryTable::nodes_with_published_regions() const {
  std::set<std::string_view> names;
  for (const auto& [name, state] : nodes_) {
    if (!state.published.empty()) names.insert(name);
  }
  return names;
}

bool DirectoryTable::is_in_doubt(const Entry& entry) const {
  return !is_away(*entry.state) && entry.state->unconfirmed.contains(key_of(entry.record));
}

void DirectoryTable::expire(RunningClock::TimePoint now) {
  for (auto next = nodes_.begin(); next != nodes_.end();) {
    NodeState& state = next->second;
    if (!node_.is_self(state.node)) state.silence = now - state.last_heard;
    const bool is_empty = expire_entries(state);
    next = is_empty ? nodes_.erase(next) : std::next(next);
  }
}

/// A node that comes back after losing entries must send its whole list again, so its epoch is forgotten.
bool DirectoryTable::expire_entries(NodeState& state) {
  if (!is_away(state)) return false;
  state.epoch = 0;
  for (const RegionKey& key : std::exchange(state.transient, {})) erase(key);
  const bool has_lease_ended = state.silence > region_name_lease(node_.settings);
  if (has_lease_ended && !state.published.empty()) {
    log::warning("node ", state.node.name(), " has been away for ", format_duration(state.silence),
                 ", so the names of its ", state.published.size(), " published regions are free again");
  }
  std::vector<RegionKey> over;
  for (const RegionKey& key : state.published) {
    if (has_lease_ended || has_expired(entries_.find(key)->record.expires_unix_ns())) over.push_back(key);
  }
  for (const RegionKey& key : over) erase(key);
  return state.published.empty();
}

void DirectoryTable::clear() {
  entries_ = {};
  nodes_.clear();
}

}  // namespace farheap::daemon
