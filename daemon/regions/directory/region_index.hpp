// Regions by key and by name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "proto/regions.hpp"

namespace farheap::daemon {

/// An `Entry` has a `record`, whose key does not change. Two can have one name until the directory has
/// decided between them, and a search then finds the older.
template <class Entry>
class RegionIndex {
 public:
  const std::map<RegionKey, Entry>& all() const { return entries_; }

  Entry& insert(Entry entry) {
    const RegionKey key = key_of(entry.record);
    erase(key);
    if (!entry.record.name().empty()) names_.emplace(key.first, entry.record.name(), key.second);
    return entries_.emplace(key, std::move(entry)).first->second;
  }
  Entry& rename(const RegionKey& key, const std::string& name) {
    Entry& entry = entries_.at(key);
    names_.erase({key.first, entry.record.name(), key.second});
    names_.emplace(key.first, name, key.second);
    entry.record.set_name(name);
    return entry;
  }
  void erase(const RegionKey& key) {
    if (const auto entry = entries_.extract(key))
      names_.erase({key.first, entry.mapped().record.name(), key.second});
  }

  Entry* find(const RegionKey& key) {
    const auto found = entries_.find(key);
    return found != entries_.end() ? &found->second : nullptr;
  }
  /// Finds one that is not yet published only if there is no other.
  Entry* find(const wire::RegionQuery& query) {
    if (query.name().empty()) return find(RegionKey{query.owner(), query.id()});
    const auto age = [](const Entry* entry) { return entry->record.published_unix_ns() - 1; };
    Entry* oldest = nullptr;
    const auto end = names_.upper_bound({query.owner(), query.name(), UINT64_MAX});
    for (auto name = names_.lower_bound({query.owner(), query.name(), 0}); name != end; ++name) {
      Entry* entry = find(RegionKey{query.owner(), std::get<2>(*name)});
      if (oldest == nullptr || age(entry) < age(oldest)) oldest = entry;
    }
    return oldest;
  }
  /// Null unless it is published, and open to `asker`.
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
