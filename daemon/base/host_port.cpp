#include "daemon/base/host_port.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>
#include <vector>

#include "common/failure.hpp"
#include "common/numeric_host.hpp"
#include "common/units.hpp"

namespace farheap::daemon {
namespace {

std::vector<LocalAddress> local_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<LocalAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string host = numeric_host(entry->ifa_addr);
    if (!host.empty()) addresses.push_back({host, entry->ifa_name, (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return addresses;
}

/// Addresses are compared as text, so each gets one spelling. Empty unless `text` is an IPv6 address.
std::string canonical_ipv6(std::string_view text) {
  sockaddr_in6 address{.sin6_family = AF_INET6};
  const bool valid = inet_pton(AF_INET6, std::string(text).c_str(), &address.sin6_addr) == 1;
  return valid ? numeric_host(reinterpret_cast<const sockaddr*>(&address)) : "";
}

}  // namespace

HostPort HostPort::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string host(text.substr(0, colon));
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = canonical_ipv6(host.substr(1, host.size() - 2));
  const auto allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (colon == std::string_view::npos || host.empty() || host.size() > 253 ||
      !std::all_of(host.begin(), host.end(), allowed)) {
    throw Failure(Code::invalid_argument, quote(text), " is not HOST:PORT, like 10.0.0.7:7480 or [::1]:7480");
  }
  return {host, static_cast<std::uint16_t>(parse_count(text.substr(colon + 1), 0, 65535))};
}

HostPort HostPort::parse_host(std::string_view text) {
  if (std::string host = canonical_ipv6(text); !host.empty()) return {std::move(host), 0};
  const bool has_port = text.find(':') != std::string_view::npos && !text.ends_with(']');
  return has_port ? parse(text) : parse(cat(text, ":0"));
}

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? cat(host, ':', port) : cat('[', host, "]:", port);
}

bool HostPort::is_numeric() const {
  in_addr address{};
  return host.find(':') != std::string::npos || inet_pton(AF_INET, host.c_str(), &address) == 1;
}

std::optional<LocalAddress> find_local_address(const std::string& host) {
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, nullptr, &first) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);

  for (const LocalAddress& local : local_addresses()) {
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      const std::string wanted = numeric_host(entry->ai_addr);
      const bool both_loopback = wanted.starts_with("127.") && local.numeric_host.starts_with("127.");
      if (wanted == local.numeric_host || both_loopback) return {{wanted, local.interface, local.loopback}};
    }
  }
  return std::nullopt;
}

std::string describe_local_addresses() {
  std::string text;
  for (const LocalAddress& local : local_addresses()) {
    const bool link_local = local.numeric_host.find('%') != std::string::npos;  // means nothing to a peer
    if (!link_local) text += cat(text.empty() ? "" : ", ", local.numeric_host, " (", local.interface, ')');
  }
  return text.empty() ? "none, since not even loopback is up (`ip link set lo up`)" : text;
}

}  // namespace farheap::daemon
