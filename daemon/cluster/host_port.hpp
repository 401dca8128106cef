// A daemon's control address, and the network interface that it belongs to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace farheap::daemon {

struct HostPort {
  std::string host;
  std::uint16_t port;

  /// "10.0.0.7:7480", "gpu-7:7480" or "[::1]:7480".
  static HostPort parse(std::string_view text);
  std::string text() const;
};

struct LocalAddress {
  std::string numeric_host;
  std::string interface;
  bool loopback;
};

/// Throws, listing this machine's addresses, unless `host` names one of them.
LocalAddress find_local_address(const std::string& host);

}  // namespace farheap::daemon
