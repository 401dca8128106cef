#include "daemon/regions/directory/directory.hpp"

#include <algorithm>

#include "common/random.hpp"
#include "daemon/context/visibility.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

/// The first may come at once, so this is two whole periods, in each of which every node speaks.
constexpr int kTicksToSettle = 3;
/// A node dials a daemon that was away at least every 600 ms, and anew after each heartbeat limit.
constexpr Duration kLongestRedial = std::chrono::milliseconds(800);
constexpr int kLocationsPerReply = 256;

wire::DirectoryReply error_reply(const Failure& failure) {
  wire::DirectoryReply reply;
  *reply.mutable_error() = to_wire_error(failure);
  return reply;
}

/// What is still being written counts as the youngest.
bool is_younger(const wire::RegionRecord& one, const wire::RegionRecord& other) {
  return is_published(other) && (!is_published(one) || one.published_unix_ns() > other.published_unix_ns());
}

}  // namespace

void Directory::handle(const wire::DirectoryRequest& request) {
  NodeState* state = is_leader() ? admit(request) : nullptr;
  if (state == nullptr) return;
  switch (request.kind_case()) {
    case wire::DirectoryRequest::kClaim:
      return claim(*state, request);
    case wire::DirectoryRequest::kFind:
      return find(*state, request);
    case wire::DirectoryRequest::kListAll:
      return list_all(*state, request);
    case wire::DirectoryRequest::kList:
      list(*state, request.list());
      break;
    case wire::DirectoryRequest::kUnlist: {
      const RegionKey key{request.unlist().owner(), request.unlist().id()};
      state->displaced.erase(key);
      if (const Entry* entry = entries_.find(key); entry != nullptr && entry->state == state) erase(key);
      break;
    }
    case wire::DirectoryRequest::KIND_NOT_SET:
      set_stage(*state, request.stage());
      if (request.sent_ns() != 0) answer(*state, request);
      return;
  }
  if (request.request_id() != 0) answer(*state, request);
}

Directory::NodeState* Directory::admit(const wire::DirectoryRequest& request) {
  NodeState& state = nodes_[request.node().name()];
  if (request.sequence() == 0) start_epoch(state, request);
  if (state.epoch != request.epoch() || state.next != request.sequence()) {
    wire::PeerMessage message;
    message.set_relist(request.epoch());
    node_.message_sender.send(request.node().address(), std::move(message));
    return nullptr;
  }
  ++state.next;
  state.last_heard = RunningClock::now();
  state.silence = {};
  return &state;
}

void Directory::start_epoch(NodeState& state, const wire::DirectoryRequest& request) {
  const bool is_new = state.node.name().empty();
  state.node = request.node();
  state.worker_address = request.worker_address();
  state.epoch = request.epoch();
  state.next = 0;
  state.stage = wire::DirectoryRequest::RESTORING;
  state.unconfirmed = state.published;
  state.unconfirmed.insert(state.transient.begin(), state.transient.end());
  state.displaced.clear();
  if (is_settled()) return;

  if (is_new) awaited_.try_emplace(state.node.name(), RunningClock::now());
  for (const std::string& name : request.nodes_with_regions().names()) {
    const auto known = nodes_.find(name);
    if (known == nodes_.end() || known->second.node.name().empty())
      awaited_.try_emplace(name, RunningClock::now());
  }
}

void Directory::set_stage(NodeState& state, wire::DirectoryRequest::Stage stage) {
  state.stage = stage;
  if (stage != wire::DirectoryRequest::RESTORING) awaited_.erase(state.node.name());
  if (stage != wire::DirectoryRequest::COMPLETE) return;
  for (const RegionKey& key : std::exchange(state.unconfirmed, {})) erase(key);
}

bool Directory::has_fixed_leader() const {
  return node_.membership.leader_address() == node_.membership.registry();
}

bool Directory::is_leader() const {
  const Membership& membership = node_.membership;
  return has_fixed_leader() ||
         (membership.leader_address() == node_.self.address() && !membership.members().nodes().empty());
}

/// Without a grace for restarts, a daemon is taken to be the first of its cluster.
bool Directory::is_settled() const {
  if (has_fixed_leader() && node_.settings.restart_grace == Duration()) return true;
  return node_.self.address().empty() || has_waited_for_nodes_;
}

/// A daemon that etcd no longer lists may have been replaced in its office without knowing it.
bool Directory::knows_what_exists(const NodeState& asker) const {
  const auto is_expected_soon = [&](const auto& node) {
    return time_awaited(node.first) <= node_.settings.heartbeat_limit;
  };
  return is_settled() && (has_fixed_leader() || node_.membership.is_listed()) &&
         asker.stage != wire::DirectoryRequest::RESTORING && std::ranges::none_of(awaited_, is_expected_soon);
}

bool Directory::is_in_doubt(const Entry& entry) const {
  return !is_away(*entry.state) && entry.state->unconfirmed.contains(key_of(entry.record));
}

std::string Directory::describe_absence(const std::string& node, Duration time) const {
  return cat("node ", node, ", which has been away for ", format_duration(time),
             "; start its daemon, or wait until its names are given up after ",
             format_duration(region_name_lease(node_.settings)));
}

void Directory::claim(NodeState& state, const wire::DirectoryRequest& request) {
  const wire::RegionRecord& record = request.claim();
  wire::RegionQuery query = query_for(record);
  query.set_name(record.name());
  const Entry* holder = entries_.find(query);
  if (holder != nullptr && holder->record.id() != record.id()) {
    if (is_in_doubt(*holder)) return;
    const NodeState& holder_node = *holder->state;
    const std::string where =
        is_away(holder_node)
            ? describe_absence(holder_node.node.name(), holder_node.silence)
            : cat("node ", holder_node.node.name(),
                  is_published(holder->record) ? "" : ", which is being written", "; choose another, or ",
                  is_published_region(holder->record) ? "remove that first" : "wait for its process");
    const Failure taken(Code::name_taken, "the name is taken by ", describe(holder->record), " on ", where);
    return answer(state, request, error_reply(taken));
  }
  if (holder == nullptr && !record.name().empty()) {
    if (!knows_what_exists(state)) return;
    // An endpoint or an export that replaces one of a dead node does not wait for that node's regions.
    if (!awaited_.empty() && record.kind() == wire::RegionRecord::NAMED) {
      const std::string& node = awaited_.begin()->first;
      const Failure unknown(Code::unavailable, "the name may be that of a region on ",
                            describe_absence(node, time_awaited(node)));
      return answer(state, request, error_reply(unknown));
    }
  }
  list(state, record);
  answer(state, request);
}

void Directory::find(const NodeState& state, const wire::DirectoryRequest& request) {
  const wire::RegionQuery& query = request.find();
  const Entry* entry = entries_.find(query, request.asker());
  if (entry == nullptr) {
    const Entry* unpublished = entries_.find(query);  // its node may have published it just before a crash
    if (!knows_what_exists(state) || (unpublished != nullptr && is_in_doubt(*unpublished))) return;
    if (awaited_.empty() || query.name().empty())
      return answer(state, request, error_reply(absence_of(query, request.asker().uid())));
    const std::string& node = awaited_.begin()->first;
    const Failure unknown(Code::peer_lost, quote(query.name()), " may be on ",
                          describe_absence(node, time_awaited(node)));
    return answer(state, request, error_reply(unknown));
  }
  if (is_in_doubt(*entry) || (!query.name().empty() && !has_fixed_leader() && !is_settled())) return;
  const NodeState& holder_node = *entry->state;
  if (is_away(holder_node)) {
    const Failure away(Code::peer_lost, describe(entry->record), " is on ",
                       describe_absence(holder_node.node.name(), holder_node.silence));
    return answer(state, request, error_reply(away));
  }
  wire::DirectoryReply reply;
  wire::RegionLocation& location = *reply.add_locations();
  *location.mutable_record() = entry->record;
  *location.mutable_node() = holder_node.node;
  *location.mutable_worker_address() = holder_node.worker_address;
  answer(state, request, std::move(reply));
}

/// What has no name is left out: its id is what lets a process in.
void Directory::list_all(const NodeState& state, const wire::DirectoryRequest& request) {
  if (!knows_what_exists(state)) return;
  wire::DirectoryReply reply;
  for (const auto& [key, entry] : entries_.all()) {
    const wire::RegionRecord& record = entry.record;
    if (record.name().empty() || !is_published(record) ||
        !(may_see(request.asker().uid(), record.owner()) || may_open(record, request.asker()))) {
      continue;
    }
    if (reply.locations_size() == kLocationsPerReply) {
      reply.set_has_more(true);
      answer(state, request, std::exchange(reply, {}));
    }
    wire::RegionLocation& location = *reply.add_locations();
    *location.mutable_record() = record;
    *location.mutable_node() = entry.state->node;
  }
  answer(state, request, std::move(reply));
}

/// A name keeps the meaning that it was given last. A new directory, which hears of both in any order, takes
/// that to be the younger.
void Directory::list(NodeState& state, const wire::RegionRecord& record) {
  const RegionKey key = key_of(record);
  erase(key);
  state.displaced.erase(key);
  wire::RegionQuery query = query_for(record);
  query.set_name(record.name());
  if (const Entry* holder = entries_.find(query)) {
    if (is_settled() || !is_younger(record, holder->record)) {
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

void Directory::erase(const RegionKey& key) {
  const Entry* entry = entries_.find(key);
  if (entry == nullptr) return;
  NodeState& state = *entry->state;
  for (std::set<RegionKey>* keys : {&state.published, &state.transient, &state.unconfirmed}) keys->erase(key);
  entries_.erase(key);
}

void Directory::answer(const NodeState& state, const wire::DirectoryRequest& request,
                       wire::DirectoryReply reply) {
  reply.set_request_id(request.request_id());
  reply.set_epoch(request.epoch());
  if (has_fixed_leader() || is_settled()) reply.set_confirmed_ns(request.sent_ns());
  for (const auto& [owner, id] : state.displaced) {
    wire::RegionQuery& region = *reply.add_displaced();
    region.set_owner(owner);
    region.set_id(id);
  }
  if (request.nodes_with_regions().version() != nodes_with_regions_.version() && is_settled())
    *reply.mutable_nodes_with_regions() = nodes_with_regions_;
  wire::PeerMessage message;
  *message.mutable_directory_reply() = std::move(reply);
  node_.message_sender.send(request.node().address(), std::move(message));
}

Duration Directory::time_awaited(const std::string& node) const {
  return node == node_.self.name() ? Duration() : RunningClock::now() - awaited_.at(node);
}

void Directory::forget_all() {
  entries_ = {};
  nodes_.clear();
  awaited_ = {{node_.self.name(), RunningClock::TimePoint()}};
  nodes_with_regions_.Clear();
  ticks_as_leader_ = 0;
  has_waited_for_nodes_ = false;
}

/// A node that is heard again after it has lost an entry must list afresh, so its epoch is forgotten.
bool Directory::expire(NodeState& state) {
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

void Directory::update_nodes_with_regions() {
  std::set<std::string_view> names;
  for (const auto& [name, state] : nodes_) {
    if (!state.published.empty()) names.insert(name);
  }
  for (const auto& [name, since] : awaited_) names.insert(name);
  if (nodes_with_regions_.version() != 0 && std::ranges::equal(names, nodes_with_regions_.names())) return;
  nodes_with_regions_.Clear();
  nodes_with_regions_.set_version(random_id());
  for (const std::string_view name : names) nodes_with_regions_.add_names(std::string(name));
}

void Directory::tick() {
  const RunningClock::TimePoint now = RunningClock::now();
  if (!is_leader()) return forget_all();
  if (ticks_as_leader_ == 0) leader_since_ = now;
  ticks_as_leader_ = std::min(ticks_as_leader_ + 1, kTicksToSettle);
  const Duration redial = std::min(kLongestRedial, node_.settings.heartbeat_limit * 6 / 5);
  has_waited_for_nodes_ = ticks_as_leader_ == kTicksToSettle && now - leader_since_ >= redial;

  for (auto state = nodes_.begin(); state != nodes_.end();) {
    if (!node_.is_self(state->second.node)) state->second.silence = now - state->second.last_heard;
    state = expire(state->second) ? nodes_.erase(state) : std::next(state);
  }
  std::erase_if(awaited_, [&](const auto& node) {
    return time_awaited(node.first) > region_name_lease(node_.settings);
  });
  update_nodes_with_regions();
}

}  // namespace farheap::daemon
