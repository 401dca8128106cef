// Parses a daemon's control address, and finds the network interface that an address belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace farheap::daemon {

/// A host name or numeric address, with a TCP port.
struct HostPort {
  std::string host;
  std::uint16_t port;

  /// Parses a text like "10.0.0.7:7480", "gpu-7:7480" or "[::1]:7480", and throws if it is malformed.
  static HostPort parse(std::string_view text);
  /// Works like `parse`, but also accepts a host without a port, which gets port 0.
  static HostPort parse_host(std::string_view text);
  /// Returns the canonical form, so that two addresses can be compared as text.
  std::string text() const;
  /// Returns whether the host is an IPv4 or IPv6 address rather than a name.
  bool is_numeric() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
};

/// One of this machine's addresses, with its interface.
struct LocalAddress {
  std::string numeric_host;
  std::string interface;
  bool loopback;
};

/// Returns the address of this machine that `host` resolves to, or nothing. It may block on a name lookup.
std::optional<LocalAddress> find_local_address(const std::string& host);
/// Lists this machine's addresses for an error message, like "127.0.0.1 (lo), 10.0.0.7 (eth0)".
std::string describe_local_addresses();

}  // namespace farheap::daemon
