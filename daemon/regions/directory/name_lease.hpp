// How long a name stays taken while the node that has it is silent.
#pragma once

#include <algorithm>

#include "daemon/base/settings.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {

/// Returns whether the record is of a published named region, which belongs to its node and not to a process.
inline bool is_published_region(const wire::RegionRecord& record) {
  return record.kind() == wire::RegionRecord::NAMED && is_published(record);
}

/// Returns how long the name of a published region stays taken after the directory last heard from its node.
inline Duration region_name_lease(const Settings& settings) {
  return std::max(settings.heartbeat_limit, settings.restart_grace);
}

/// Returns the same time for any record. Other names stay taken only for the heartbeat limit.
inline Duration name_lease(const wire::RegionRecord& record, const Settings& settings) {
  return is_published_region(record) ? region_name_lease(settings) : settings.heartbeat_limit;
}

}  // namespace farheap::daemon
