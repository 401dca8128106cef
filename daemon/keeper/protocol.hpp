// The constants and functions that a daemon and its keeper share. Their messages are in proto/keeper.proto.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "proto/keeper.pb.h"
#include "proto/regions.hpp"

namespace farheap::daemon {

/// The versions of the messages, and of the record inside a `KeptRegion`.
inline constexpr std::uint32_t kKeeperVersion = 1;
inline constexpr std::uint32_t kKeptRecordVersion = 1;

/// The descriptor at which a keeper inherits its listening socket from its daemon or from systemd.
inline constexpr int kKeeperSocketDescriptor = 3;

inline RegionKey kept_key(const wire::KeptRegion& region) { return {region.owner(), region.id()}; }

/// Listens on `path`, and replaces a socket file on which nothing listens. Only the caller's user can connect
/// to the new file.
Descriptor listen_as_keeper(const std::string& path);

/// Logs a warning that these regions are lost because of `cause`. It names the first hundred.
void log_dropped_regions(std::string_view cause, const std::vector<std::string>& descriptions);

}  // namespace farheap::daemon
