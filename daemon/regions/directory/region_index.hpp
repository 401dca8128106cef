// A container of regions that can be searched by key and by name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "proto/regions.hpp"

namespace farheap::daemon {

/// `Entry` must have a member `record`, whose key never changes. Two entries can have the same name until the
/// directory has decided between them. An entry keeps its address until it is erased or replaced.
template <class Entry>
class RegionIndex {
 public:
  const std::map<RegionKey, Entry>& all() const { return entries_; }

  /// Adds an entry, and replaces any that has the same key.
  Entry& insert(Entry entry) {
    const RegionKey key = key_of(entry.record);
    erase(key);
    if (!entry.record.name().empty()) names_.emplace(key.first, entry.record.name(), key.second);
    return entries_.emplace(key, std::move(entry)).first->second;
  }
  /// Changes the name of an entry, which must exist.
  Entry& rename(const RegionKey& key, const std::string& name) {
    Entry& entry = entries_.at(key);
    names_.erase({key.first, entry.record.name(), key.second});
    names_.emplace(key.first, name, key.second);
    entry.record.set_name(name);
    return entry;
  }
  /// Erases the entry with this key, if there is one.
  void erase(const RegionKey& key) {
    if (const auto entry = entries_.extract(key))
      names_.erase({key.first, entry.mapped().record.name(), key.second});
  }

  /// Returns the entry with this key, or null.
  Entry* find(const RegionKey& key) {
    const auto found = entries_.find(key);
    return found != entries_.end() ? &found->second : nullptr;
  }
  /// Returns the entry that matches the query, or null. Among entries of one name it prefers the one that was
  /// published first, and an unpublished entry comes last.
  Entry* find(const wire::RegionQuery& query) {
    if (query.name().empty()) return find(RegionKey{query.owner(), query.id()});
    const auto published_at = [](const Entry* entry) -> std::uint64_t {
      return is_published(entry->record) ? entry->record.published_unix_ns() : UINT64_MAX;
    };
    Entry* oldest = nullptr;
    const auto end = names_.upper_bound({query.owner(), query.name(), UINT64_MAX});
    for (auto name = names_.lower_bound({query.owner(), query.name(), 0}); name != end; ++name) {
      Entry* entry = find(RegionKey{query.owner(), std::get<2>(*name)});
      if (oldest == nullptr || published_at(entry) < published_at(oldest)) oldest = entry;
    }
    return oldest;
  }
  /// Searches in the same way, but returns null unless the entry is published and `asker` may open it.
  Entry* find(const wire::RegionQuery& query, const wire::Credentials& asker) {
    Entry* entry = find(query);
    return entry != nullptr && is_published(entry->record) && may_open(entry->record, asker) ? entry
                                                                                             : nullptr;
  }

 private:
  std::map<RegionKey, Entry> entries_;
  std::set<std::tuple<std::uint32_t, std::string, std::uint64_t>> names_;
};

}  // namespace farheap::daemon
