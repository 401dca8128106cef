// A daemon's control address, and the network interface that it belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace farheap::daemon {

struct HostPort {
  std::string host;
  std::uint16_t port;

  /// "10.0.0.7:7480", "gpu-7:7480" or "[::1]:7480".
  static HostPort parse(std::string_view text);
  /// The same, or a host alone, which gets port 0.
  static HostPort parse_host(std::string_view text);
  std::string text() const;
  bool is_numeric() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "::"; }
};

struct LocalAddress {
  std::string numeric_host;
  std::string interface;
  bool loopback;
};

/// Nothing unless `host` names one of this machine's addresses.
std::optional<LocalAddress> find_local_address(const std::string& host);
/// "127.0.0.1 (lo), 10.0.0.7 (eth0)".
std::string describe_local_addresses();

}  // namespace farheap::daemon
