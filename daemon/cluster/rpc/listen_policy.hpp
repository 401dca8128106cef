// Decides where a daemon listens, and whether its traffic may leave the machine.
#pragma once

#include "daemon/base/host_port.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// Makes the listen address in `settings` numeric, and returns the local address at which peers will arrive.
/// The result is empty if the advertised address is not one of this machine's. It throws if the daemon may
/// not listen there.
LocalAddress resolve_listen_address(Settings& settings);

/// Throws unless the settings allow traffic on a non-loopback interface, which takes TLS or `insecure`.
void check_traffic_allowed(const Settings& settings, const std::string& interface);

}  // namespace farheap::daemon
