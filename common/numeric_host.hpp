// A socket's address as text.
#pragma once

#include <netdb.h>

#include <array>
#include <string>

namespace farheap {

/// Returns the IP address without its port, or "" if `address` is null or not an IP address.
inline std::string numeric_host(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

}  // namespace farheap
