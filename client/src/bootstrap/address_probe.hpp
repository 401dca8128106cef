// How machines reach the one that made a unique id. That one does not know which of its addresses the others
// can use, so the id lists several, and they try them all.
#pragma once

#include <optional>
#include <string>

#include "client/src/base/hooks.hpp"
#include "client/src/bootstrap/unique_id.hpp"

namespace farheap::client {

/// Sends no packet but to look up MASTER_ADDR.
UniqueId make_unique_id();
bool was_made_here(const UniqueId& id);
bool has_only_loopback(const UniqueId& id);

/// Like 10.0.0.7:7480 or [::1]:7480.
std::string host_and_port(const std::string& host, std::uint16_t port);

struct Route {
  std::string from;  ///< an address of this machine
  std::string to;    ///< one of the id's
};

/// The first of the id's addresses at which its port is open, if there is one within a second.
std::optional<Route> find_route(const UniqueId& id, const Hooks& hooks);

}  // namespace farheap::client
