#include "daemon/base/etcd_address.hpp"

#include <algorithm>
#include <cctype>

#include "common/failure.hpp"
#include "daemon/base/host_port.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

constexpr std::string_view kScheme = "etcd://";

std::string parse_prefix(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '-' || c == '_' || c == '.';
  };
  if (path.size() > kMaxNameBytes || !std::all_of(path.begin(), path.end(), allowed)) {
    throw Failure(Code::invalid_argument, "the prefix ", quote(path), " is not up to ", kMaxNameBytes,
                  " letters, digits, slashes, dots, dashes and underscores");
  }
  return std::string(path.empty() ? "/farheap" : path);
}

}  // namespace

EtcdAddress EtcdAddress::parse(std::string_view text) {
  if (!text.starts_with(kScheme) || is_url(text.substr(kScheme.size()))) {
    throw Failure(
        Code::invalid_argument, quote(text),
        " is not etcd://HOST:PORT[,HOST:PORT...][/PREFIX]; for TLS, write it so and add --etcd-tls-dir");
  }
  text.remove_prefix(kScheme.size());
  const std::string_view hosts = text.substr(0, text.find('/'));
  EtcdAddress address{.prefix = parse_prefix(text.substr(hosts.size()))};
  for (std::size_t start = 0; start <= hosts.size();) {
    const std::size_t end = std::min(hosts.find(',', start), hosts.size());
    address.endpoints.push_back(HostPort::parse(hosts.substr(start, end - start)).text());
    start = end + 1;
  }
  return address;
}

std::string EtcdAddress::text() const {
  std::string hosts;
  for (const std::string& endpoint : endpoints) hosts += cat(hosts.empty() ? "" : ",", endpoint);
  return cat(kScheme, hosts, prefix);
}

}  // namespace farheap::daemon
