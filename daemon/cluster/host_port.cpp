#include "daemon/cluster/host_port.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>
#include <vector>

#include "common/failure.hpp"
#include "common/units.hpp"

namespace farheap::daemon {
namespace {

/// Empty unless `address` is an IP address.
std::string numeric(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::vector<LocalAddress> local_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<LocalAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string host = numeric(entry->ifa_addr);
    if (!host.empty()) addresses.push_back({host, entry->ifa_name, (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return addresses;
}

}  // namespace

HostPort HostPort::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (colon == std::string_view::npos || host.empty() || host.size() > 253 ||
      !std::all_of(host.begin(), host.end(), allowed)) {
    throw Failure(Code::invalid_argument, quote(text), " is not HOST:PORT, like 10.0.0.7:7480 or [::1]:7480");
  }
  return {std::string(host), static_cast<std::uint16_t>(parse_count(text.substr(colon + 1), 0, 65535))};
}

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? cat(host, ':', port) : cat('[', host, "]:", port);
}

LocalAddress find_local_address(const std::string& host) {
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, nullptr, &first); error != 0) {
    throw Failure(Code::invalid_argument, "cannot listen on ", quote(host), ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);

  std::string known;
  for (const LocalAddress& local : local_addresses()) {
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      const std::string wanted = numeric(entry->ai_addr);
      const bool both_loopback = wanted.starts_with("127.") && local.numeric_host.starts_with("127.");
      if (wanted == local.numeric_host || both_loopback) return {wanted, local.interface, local.loopback};
    }
    known += cat(known.empty() ? "" : ", ", local.numeric_host, " (", local.interface, ')');
  }
  throw Failure(Code::invalid_argument, "cannot listen on ", quote(host),
                ": peers are told this address, so it must be one of this machine's: ", known);
}

}  // namespace farheap::daemon
