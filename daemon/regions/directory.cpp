#include "daemon/regions/directory.hpp"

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
constexpr int kListingsPerFinding = 256;

wire::DirectoryReply refusing(const Failure& failure) {
  wire::DirectoryReply directory_reply;
  *directory_reply.mutable_error() = to_wire_error(failure);
  return directory_reply;
}

/// What is still being written counts as the youngest.
bool is_younger(const wire::RegionRecord& one, const wire::RegionRecord& other) {
  return is_published(other) && (!is_published(one) || one.published_unix_ns() > other.published_unix_ns());
}

}  // namespace

void Directory::handle(const wire::DirectoryRequest& directory_request) {
  Source* source = is_in_office() ? admit(directory_request) : nullptr;
  if (source == nullptr) return;
  switch (directory_request.kind_case()) {
    case wire::DirectoryRequest::kClaim:
      return claim(*source, directory_request);
    case wire::DirectoryRequest::kFind:
      return find(*source, directory_request);
    case wire::DirectoryRequest::kListAll:
      return list_all(*source, directory_request);
    case wire::DirectoryRequest::kList:
      list(*source, directory_request.list());
      break;
    case wire::DirectoryRequest::kUnlist: {
      const RegionKey key{directory_request.unlist().owner(), directory_request.unlist().id()};
      source->displaced.erase(key);
      if (const Entry* entry = entries_.find(key); entry != nullptr && entry->source == source) erase(key);
      break;
    }
    case wire::DirectoryRequest::KIND_NOT_SET:
      note_stage(*source, directory_request.stage());
      if (directory_request.sent_ns() != 0) answer(*source, directory_request);
      return;
  }
  if (directory_request.question() != 0) answer(*source, directory_request);
}

Directory::Source* Directory::admit(const wire::DirectoryRequest& directory_request) {
  Source& source = sources_[directory_request.node().name()];
  if (directory_request.sequence() == 0) start_epoch(source, directory_request);
  if (source.epoch != directory_request.epoch() || source.next != directory_request.sequence()) {
    wire::PeerMessage message;
    message.set_relist(directory_request.epoch());
    node_.message_sender.send(directory_request.node().address(), std::move(message));
    return nullptr;
  }
  ++source.next;
  source.heard = RunningClock::now();
  source.silence = {};
  return &source;
}

void Directory::start_epoch(Source& source, const wire::DirectoryRequest& directory_request) {
  const bool is_new = source.node.name().empty();
  source.node = directory_request.node();
  source.worker_address = directory_request.worker_address();
  source.epoch = directory_request.epoch();
  source.next = 0;
  source.stage = wire::DirectoryRequest::RESTORING;
  source.unconfirmed = source.published;
  source.unconfirmed.insert(source.transient.begin(), source.transient.end());
  source.displaced.clear();
  if (is_settled()) return;

  if (is_new) awaited_.try_emplace(source.node.name(), RunningClock::now());
  for (const std::string& name : directory_request.nodes_with_regions().names()) {
    const auto known = sources_.find(name);
    if (known == sources_.end() || known->second.node.name().empty())
      awaited_.try_emplace(name, RunningClock::now());
  }
}

void Directory::note_stage(Source& source, wire::DirectoryRequest::Stage stage) {
  source.stage = stage;
  if (stage != wire::DirectoryRequest::RESTORING) awaited_.erase(source.node.name());
  if (stage != wire::DirectoryRequest::COMPLETE) return;
  for (const RegionKey& key : std::exchange(source.unconfirmed, {})) erase(key);
}

bool Directory::is_named_by_all() const {
  return node_.membership.leader_address() == node_.membership.registry();
}

bool Directory::is_in_office() const {
  const Membership& membership = node_.membership;
  return is_named_by_all() ||
         (membership.leader_address() == node_.self.address() && !membership.members().nodes().empty());
}

/// Without a grace for restarts, a daemon is taken to be the first of its cluster.
bool Directory::is_settled() const {
  if (is_named_by_all() && node_.settings.restart_grace == Duration()) return true;
  return node_.self.address().empty() || has_waited_for_nodes_;
}

/// A daemon that etcd no longer lists may have been replaced in its office without knowing it.
bool Directory::knows_what_exists(const Source& asker) const {
  const auto is_expected_soon = [&](const auto& node) {
    return time_awaited(node.first) <= node_.settings.heartbeat_limit;
  };
  return is_settled() && (is_named_by_all() || node_.membership.is_listed()) &&
         asker.stage != wire::DirectoryRequest::RESTORING && std::ranges::none_of(awaited_, is_expected_soon);
}

bool Directory::is_in_doubt(const Entry& entry) const {
  return !is_away(*entry.source) && entry.source->unconfirmed.contains(key_of(entry.record));
}

std::string Directory::describe_absence(const std::string& node, Duration time) const {
  return cat("node ", node, ", which has been away for ", format_duration(time),
             "; start its daemon, or wait until its names are given up after ",
             format_duration(region_name_lease(node_.settings)));
}

void Directory::claim(Source& source, const wire::DirectoryRequest& directory_request) {
  const wire::RegionRecord& record = directory_request.claim();
  wire::RegionQuery query = query_for(record);
  query.set_name(record.name());
  const Entry* holder = entries_.find(query);
  if (holder != nullptr && holder->record.id() != record.id()) {
    if (is_in_doubt(*holder)) return;
    const Source& place = *holder->source;
    const std::string where =
        is_away(place)
            ? describe_absence(place.node.name(), place.silence)
            : cat("node ", place.node.name(), is_published(holder->record) ? "" : ", which is being written",
                  "; choose another, or ",
                  is_published_region(holder->record) ? "remove that first" : "wait for its process");
    const Failure taken(Code::name_taken, "the name is taken by ", describe(holder->record), " on ", where);
    return answer(source, directory_request, refusing(taken));
  }
  if (holder == nullptr && !record.name().empty()) {
    if (!knows_what_exists(source)) return;
    // An endpoint or an export that replaces one of a dead node does not wait for that node's regions.
    if (!awaited_.empty() && record.kind() == wire::RegionRecord::NAMED) {
      const std::string& node = awaited_.begin()->first;
      const Failure unknown(Code::unavailable, "the name may be that of a region on ",
                            describe_absence(node, time_awaited(node)));
      return answer(source, directory_request, refusing(unknown));
    }
  }
  list(source, record);
  answer(source, directory_request);
}

void Directory::find(const Source& source, const wire::DirectoryRequest& directory_request) {
  const wire::RegionQuery& query = directory_request.find();
  const Entry* entry = entries_.find(query, directory_request.asker());
  if (entry == nullptr) {
    const Entry* unpublished = entries_.find(query);  // its node may have published it just before a crash
    if (!knows_what_exists(source) || (unpublished != nullptr && is_in_doubt(*unpublished))) return;
    if (awaited_.empty() || query.name().empty())
      return answer(source, directory_request, refusing(absence_of(query, directory_request.asker().uid())));
    const std::string& node = awaited_.begin()->first;
    const Failure unknown(Code::peer_lost, quote(query.name()), " may be on ",
                          describe_absence(node, time_awaited(node)));
    return answer(source, directory_request, refusing(unknown));
  }
  if (is_in_doubt(*entry) || (!query.name().empty() && !is_named_by_all() && !is_settled())) return;
  const Source& place = *entry->source;
  if (is_away(place)) {
    const Failure away(Code::peer_lost, describe(entry->record), " is on ",
                       describe_absence(place.node.name(), place.silence));
    return answer(source, directory_request, refusing(away));
  }
  wire::DirectoryReply directory_reply;
  wire::RegionLocation& location = *directory_reply.add_locations();
  *location.mutable_record() = entry->record;
  *location.mutable_node() = place.node;
  *location.mutable_worker_address() = place.worker_address;
  answer(source, directory_request, std::move(directory_reply));
}

/// What has no name is left out: its id is what lets a process in.
void Directory::list_all(const Source& source, const wire::DirectoryRequest& directory_request) {
  if (!knows_what_exists(source)) return;
  wire::DirectoryReply directory_reply;
  for (const auto& [key, entry] : entries_.all()) {
    const wire::RegionRecord& record = entry.record;
    if (record.name().empty() || !is_published(record) ||
        !(may_see(directory_request.asker().uid(), record.owner()) ||
          may_open(record, directory_request.asker()))) {
      continue;
    }
    if (directory_reply.locations_size() == kListingsPerFinding) {
      directory_reply.set_has_more(true);
      answer(source, directory_request, std::exchange(directory_reply, {}));
    }
    wire::RegionLocation& location = *directory_reply.add_locations();
    *location.mutable_record() = record;
    *location.mutable_node() = entry.source->node;
  }
  answer(source, directory_request, std::move(directory_reply));
}

/// A name keeps the meaning that it was given last. A new directory, which hears of both in any order, takes
/// that to be the younger.
void Directory::list(Source& source, const wire::RegionRecord& record) {
  const RegionKey key = key_of(record);
  erase(key);
  source.displaced.erase(key);
  wire::RegionQuery query = query_for(record);
  query.set_name(record.name());
  if (const Entry* holder = entries_.find(query)) {
    if (is_settled() || !is_younger(record, holder->record)) {
      source.displaced.insert(key);
      return;
    }
    holder->source->displaced.insert(key_of(holder->record));
    erase(key_of(holder->record));
  }
  std::set<RegionKey>& keys = is_published_region(record) ? source.published : source.transient;
  keys.insert(key);
  entries_.insert({record, &source});
}

void Directory::erase(const RegionKey& key) {
  const Entry* entry = entries_.find(key);
  if (entry == nullptr) return;
  Source& source = *entry->source;
  for (std::set<RegionKey>* keys : {&source.published, &source.transient, &source.unconfirmed})
    keys->erase(key);
  entries_.erase(key);
}

void Directory::answer(const Source& source, const wire::DirectoryRequest& directory_request,
                       wire::DirectoryReply directory_reply) {
  directory_reply.set_question(directory_request.question());
  directory_reply.set_epoch(directory_request.epoch());
  if (is_named_by_all() || is_settled()) directory_reply.set_confirmed_ns(directory_request.sent_ns());
  for (const auto& [owner, id] : source.displaced) {
    wire::RegionQuery& region = *directory_reply.add_displaced();
    region.set_owner(owner);
    region.set_id(id);
  }
  if (directory_request.nodes_with_regions().version() != nodes_with_regions_.version() && is_settled())
    *directory_reply.mutable_nodes_with_regions() = nodes_with_regions_;
  wire::PeerMessage message;
  *message.mutable_directory_reply() = std::move(directory_reply);
  node_.message_sender.send(directory_request.node().address(), std::move(message));
}

Duration Directory::time_awaited(const std::string& node) const {
  return node == node_.self.name() ? Duration() : RunningClock::now() - awaited_.at(node);
}

void Directory::forget_all() {
  entries_ = {};
  sources_.clear();
  awaited_ = {{node_.self.name(), RunningClock::TimePoint()}};
  nodes_with_regions_.Clear();
  ticks_in_office_ = 0;
  has_waited_for_nodes_ = false;
}

/// A node that is heard again after it has lost an entry must list afresh, so its epoch is forgotten.
bool Directory::expire(Source& source) {
  if (!is_away(source)) return false;
  source.epoch = 0;
  for (const RegionKey& key : std::exchange(source.transient, {})) erase(key);
  const bool has_lease_ended = source.silence > region_name_lease(node_.settings);
  if (has_lease_ended && !source.published.empty()) {
    log::warning("node ", source.node.name(), " has been away for ", format_duration(source.silence),
                 ", so the names of its ", source.published.size(), " published regions are free again");
  }
  std::vector<RegionKey> over;
  for (const RegionKey& key : source.published) {
    if (has_lease_ended || has_expired(entries_.find(key)->record.expires_unix_ns())) over.push_back(key);
  }
  for (const RegionKey& key : over) erase(key);
  return source.published.empty();
}

void Directory::update_nodes_with_regions() {
  std::set<std::string_view> names;
  for (const auto& [name, source] : sources_) {
    if (!source.published.empty()) names.insert(name);
  }
  for (const auto& [name, since] : awaited_) names.insert(name);
  if (nodes_with_regions_.version() != 0 && std::ranges::equal(names, nodes_with_regions_.names())) return;
  nodes_with_regions_.Clear();
  nodes_with_regions_.set_version(random_id());
  for (const std::string_view name : names) nodes_with_regions_.add_names(std::string(name));
}

void Directory::tick() {
  const RunningClock::TimePoint now = RunningClock::now();
  if (!is_in_office()) return forget_all();
  if (ticks_in_office_ == 0) in_office_since_ = now;
  ticks_in_office_ = std::min(ticks_in_office_ + 1, kTicksToSettle);
  const Duration redial = std::min(kLongestRedial, node_.settings.heartbeat_limit * 6 / 5);
  has_waited_for_nodes_ = ticks_in_office_ == kTicksToSettle && now - in_office_since_ >= redial;

  for (auto source = sources_.begin(); source != sources_.end();) {
    if (!node_.is_self(source->second.node)) source->second.silence = now - source->second.heard;
    source = expire(source->second) ? sources_.erase(source) : std::next(source);
  }
  std::erase_if(awaited_, [&](const auto& node) {
    return time_awaited(node.first) > region_name_lease(node_.settings);
  });
  update_nodes_with_regions();
}

}  // namespace farheap::daemon
