// Where a daemon listens, and whether it may be reached from beyond its machine.
#pragma once

#include "daemon/base/host_port.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// Makes the listen address numeric, and returns the address of this machine by which peers will come.
/// It is empty if the advertised address is not this machine's.
LocalAddress resolve_listen_address(Settings& settings);

/// Throws unless the settings allow traffic on `interface`, which is not loopback.
void check_traffic_allowed(const Settings& settings, const std::string& interface);

}  // namespace farheap::daemon
