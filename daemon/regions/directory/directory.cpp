#include "daemon/regions/directory/directory.hpp"

#include <algorithm>

#include "common/random.hpp"
#include "daemon/context/visibility.hpp"
#include "daemon/regions/directory/name_lease.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

constexpr int kLocationsPerReply = 256;

wire::DirectoryReply error_reply(const Failure& failure) {
  wire::DirectoryReply reply;
  *reply.mutable_error() = to_wire_error(failure);
  return reply;
}

}  // namespace

void Directory::handle(const wire::DirectoryRequest& request) {
  NodeState* state = leadership_.is_leader() ? admit(request) : nullptr;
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
    case wire::DirectoryRequest::kUnlist:
      table_.unlist(*state, {request.unlist().owner(), request.unlist().id()});
      break;
    case wire::DirectoryRequest::KIND_NOT_SET:
      table_.set_stage(*state, request.stage());
      if (request.stage() != wire::DirectoryRequest::RESTORING) awaited_.erase(state->node.name());
      if (request.sent_ns() != 0) answer(*state, request);
      return;
  }
  if (request.request_id() != 0) answer(*state, request);
}

Directory::NodeState* Directory::admit(const wire::DirectoryRequest& request) {
  NodeState& state = table_.state_of(request.node().name());
  if (request.sequence() == 0) start_epoch(state, request);
  if (state.epoch != request.epoch() || state.next_sequence != request.sequence()) {
    wire::PeerMessage message;
    message.set_relist(request.epoch());
    node_.message_sender.send(request.node().address(), std::move(message));
    return nullptr;
  }
  ++state.next_sequence;
  state.last_heard = RunningClock::now();
  state.silence = {};
  return &state;
}

void Directory::start_epoch(NodeState& state, const wire::DirectoryRequest& request) {
  const bool is_new = !table_.knows(request.node().name());
  DirectoryTable::start_epoch(state, request);
  if (leadership_.is_settled()) return;

  if (is_new) awaited_.try_emplace(state.node.name(), RunningClock::now());
  for (const std::string& name : request.nodes_with_regions().names()) {
    if (!table_.knows(name)) awaited_.try_emplace(name, RunningClock::now());
  }
}

/// A name keeps the meaning that it was given last. A new directory hears of two regions in any order, so it
/// takes the younger region to be the one that was given the name last.
void Directory::list(NodeState& state, const wire::RegionRecord& record) {
  using NameConflict = DirectoryTable::NameConflict;
  table_.list(state, record,
              leadership_.is_settled() ? NameConflict::holder_wins : NameConflict::younger_wins);
}

/// A daemon that etcd does not list may have been replaced as the leader without knowing it.
bool Directory::knows_what_exists(const NodeState& asker) const {
  const auto is_expected_soon = [&](const auto& node) {
    return time_awaited(node.first) <= node_.settings.heartbeat_limit;
  };
  return leadership_.is_settled() && (leadership_.has_fixed_leader() || node_.membership.is_listed()) &&
         asker.stage != wire::DirectoryRequest::RESTORING && std::ranges::none_of(awaited_, is_expected_soon);
}

std::string Directory::describe_absence(const std::string& node, Duration time) const {
  return cat("node ", node, ", which has been away for ", format_duration(time),
             "; start its daemon, or wait until its names are given up after ",
             format_duration(region_name_lease(node_.settings)));
}

void Directory::claim(NodeState& state, const wire::DirectoryRequest& request) {
  const wire::RegionRecord& record = request.claim();
  const Entry* holder = table_.find_holder(record);
  if (holder != nullptr && holder->record.id() != record.id()) {
    if (table_.is_in_doubt(*holder)) return;
    const NodeState& holder_node = *holder->state;
    const std::string where =
        table_.is_away(holder_node)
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
  const Entry* entry = table_.find(query, request.asker());
  if (entry == nullptr) {
    const Entry* unpublished = table_.find(query);  // its node may have published it just before a crash
    if (!knows_what_exists(state) || (unpublished != nullptr && table_.is_in_doubt(*unpublished))) return;
    if (awaited_.empty() || query.name().empty())
      return answer(state, request, error_reply(absence_of(query, request.asker().uid())));
    const std::string& node = awaited_.begin()->first;
    const Failure unknown(Code::peer_lost, quote(query.name()), " may be on ",
                          describe_absence(node, time_awaited(node)));
    return answer(state, request, error_reply(unknown));
  }
  if (table_.is_in_doubt(*entry) ||
      (!query.name().empty() && !leadership_.has_fixed_leader() && !leadership_.is_settled()))
    return;
  const NodeState& holder_node = *entry->state;
  if (table_.is_away(holder_node)) {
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

/// Regions without a name are left out, because knowing the id is what lets a process open them.
void Directory::list_all(const NodeState& state, const wire::DirectoryRequest& request) {
  if (!knows_what_exists(state)) return;
  wire::DirectoryReply reply;
  for (const auto& [key, entry] : table_.entries()) {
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

void Directory::answer(const NodeState& state, const wire::DirectoryRequest& request,
                       wire::DirectoryReply reply) {
  reply.set_request_id(request.request_id());
  reply.set_epoch(request.epoch());
  if (leadership_.has_fixed_leader() || leadership_.is_settled()) reply.set_confirmed_ns(request.sent_ns());
  for (const auto& [owner, id] : state.displaced) {
    wire::RegionQuery& region = *reply.add_displaced();
    region.set_owner(owner);
    region.set_id(id);
  }
  if (request.nodes_with_regions().version() != nodes_with_regions_.version() && leadership_.is_settled())
    *reply.mutable_nodes_with_regions() = nodes_with_regions_;
  wire::PeerMessage message;
  *message.mutable_directory_reply() = std::move(reply);
  node_.message_sender.send(request.node().address(), std::move(message));
}

Duration Directory::time_awaited(const std::string& node) const {
  return node == node_.self.name() ? Duration() : RunningClock::now() - awaited_.at(node);
}

void Directory::forget_all() {
  table_.clear();
  awaited_ = {{node_.self.name(), RunningClock::TimePoint()}};
  nodes_with_regions_.Clear();
  leadership_.reset();
}

void Directory::update_nodes_with_regions() {
  std::set<std::string_view> names = table_.nodes_with_published_regions();
  for (const auto& [name, since] : awaited_) names.insert(name);
  if (nodes_with_regions_.version() != 0 && std::ranges::equal(names, nodes_with_regions_.names())) return;
  nodes_with_regions_.Clear();
  nodes_with_regions_.set_version(random_id());
  for (const std::string_view name : names) nodes_with_regions_.add_names(std::string(name));
}

void Directory::tick() {
  const RunningClock::TimePoint now = RunningClock::now();
  if (!leadership_.is_leader()) return forget_all();
  leadership_.tick(now);
  table_.expire(now);
  std::erase_if(awaited_, [&](const auto& node) {
    return time_awaited(node.first) > region_name_lease(node_.settings);
  });
  update_nodes_with_regions();
}

}  // namespace farheap::daemon
