// Makes a unique id, and finds the address at which another machine can reach the machine that made it. That
// machine does not know which of its addresses the others can use, so the id lists several, and the others
// try them all.
#pragma once

#include <optional>
#include <string>

#include "client/src/base/hooks.hpp"
#include "client/src/bootstrap/unique_id.hpp"

namespace farheap::client {

/// Returns a new id with this machine's addresses and a free port. It sends no packet, except to look up
/// MASTER_ADDR.
UniqueId make_unique_id();
/// Returns whether the id was made on this machine, in this container and network namespace.
bool was_made_here(const UniqueId& id);
/// Returns whether the machine that made the id had no address other than 127.0.0.1.
bool has_only_loopback(const UniqueId& id);

/// Returns text like 10.0.0.7:7480 or [::1]:7480.
std::string host_and_port(const std::string& host, std::uint16_t port);

/// The two ends of a TCP connection that has worked.
struct Route {
  std::string from;  ///< An address of this machine.
  std::string to;    ///< One of the id's addresses.
};

/// Returns the route to the first of the id's addresses at which its port is open. Returns nothing if none
/// answers within a second.
std::optional<Route> find_route(const UniqueId& id, const Hooks& hooks);

}  // namespace farheap::client
