#include "client/src/endpoint/match_queues.hpp"

#include <algorithm>
#include <set>

namespace farheap::client {
namespace {

constexpr std::size_t kMostIndexes = 8;

MatchPattern::Key key_in(const MatchPattern& pattern, const RxMessage& message) {
  return pattern.key(message.sender, message.tag, message.sequence);
}

MatchPattern::Key key_for(const Receive& receive, std::uint64_t position) {
  return MatchPattern::of(receive).key(receive.from, receive.tag, position);
}

/// An incomplete message is dropped when its channel ends, so it can be counted as if it were complete.
std::uint64_t footprint(const RxMessage& message) {
  constexpr std::uint64_t kBookkeeping = 512;
  return kBookkeeping + message.sizes.size() * sizeof(std::uint64_t) + message.bytes;
}

}  // namespace

void PostedQueue::insert(Receive& receive) {
  by_pattern_[MatchPattern::of(receive)].emplace(key_for(receive, receive.number), &receive);
}

void PostedQueue::erase(const Receive& receive) {
  const auto pattern = by_pattern_.find(MatchPattern::of(receive));
  if (pattern == by_pattern_.end()) return;
  pattern->second.erase(key_for(receive, receive.number));
  if (pattern->second.empty()) by_pattern_.erase(pattern);
}

Receive* PostedQueue::find(const RxMessage& message) const {
  Receive* earliest = nullptr;
  for (const auto& [pattern, receives] : by_pattern_) {
    const MatchPattern::Key wanted = pattern.key(message.sender, message.tag, 0);
    const auto first = receives.lower_bound(wanted);
    if (first == receives.end() || !first->first.matches(wanted)) continue;
    if (earliest == nullptr || first->second->number < earliest->number) earliest = first->second;
  }
  return earliest;
}

std::vector<Receive*> PostedQueue::find_all_from(farheap_peer peer) const {
  std::vector<Receive*> found;
  for (const auto& [pattern, receives] : by_pattern_) {
    for (auto next = receives.lower_bound({peer, 0, 0}); next != receives.end() && next->first.sender == peer;
         ++next)
      found.push_back(next->second);
  }
  return found;
}

void UnexpectedQueue::insert(std::shared_ptr<RxMessage> message) {
  for (Index& index : indexes_) index.entries.emplace(key_in(index.pattern, *message), message.get());
  bytes_counter(*message->source) += footprint(*message);
  const std::uint64_t sequence = message->sequence;
  by_sequence_.emplace(sequence, std::move(message));
}

void UnexpectedQueue::erase(const RxMessage& message) {
  for (Index& index : indexes_) index.entries.erase(key_in(index.pattern, message));
  bytes_counter(*message.source) -= footprint(message);
  const std::uint64_t sequence = message.sequence;
  by_sequence_.erase(sequence);
}

std::uint64_t& UnexpectedQueue::bytes_counter(MessageSource& source) {
  return source.channel != nullptr ? source.queued_bytes : orphaned_bytes_;
}

void UnexpectedQueue::orphan(MessageSource& source) {
  source.channel = nullptr;
  orphaned_bytes_ += source.queued_bytes;
}

const UnexpectedQueue::Entries& UnexpectedQueue::index_for(const MatchPattern& pattern) {
  if (const auto known = std::ranges::find(indexes_, pattern, &Index::pattern); known != indexes_.end()) {
    indexes_.splice(indexes_.begin(), indexes_, known);
    return known->entries;
  }
  if (indexes_.size() == kMostIndexes) indexes_.pop_back();
  Entries& entries = indexes_.emplace_front(Index{pattern, {}}).entries;
  for (const auto& [sequence, message] : by_sequence_)
    entries.emplace(key_in(pattern, *message), message.get());
  return entries;
}

std::shared_ptr<RxMessage> UnexpectedQueue::find(const Receive& receive) {
  if (by_sequence_.empty()) return nullptr;
  const Entries& entries = index_for(MatchPattern::of(receive));
  const MatchPattern::Key wanted = key_for(receive, 0);
  std::set<farheap_peer> passed_over;
  for (auto next = entries.lower_bound(wanted); next != entries.end() && next->first.matches(wanted);
       ++next) {
    const RxMessage& message = *next->second;
    const bool is_stuck = message.source->is_stalled && message.stage != RxMessage::Stage::complete;
    if (is_stuck && receive.from == FARHEAP_ANY_PEER) passed_over.insert(message.sender);
    if (!passed_over.contains(message.sender)) return by_sequence_.at(message.sequence);
  }
  return nullptr;
}

}  // namespace farheap::client
