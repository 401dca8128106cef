#include "client/src/bootstrap/address_probe.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <sstream>
#include <tuple>

#include "client/src/base/backoff.hpp"
#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "common/numeric_host.hpp"
#include "common/random.hpp"

namespace farheap::client {
namespace {

using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

constexpr const char* kLoopback = "127.0.0.1";

Resolved resolve(const std::string& host, std::uint16_t port, int flags = AI_NUMERICHOST) {
  const addrinfo wanted{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  return {getaddrinfo(host.c_str(), cat(port).c_str(), &wanted, &first) == 0 ? first : nullptr, freeaddrinfo};
}

std::string local_address(const Descriptor& socket) {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size);
  return numeric_host(reinterpret_cast<sockaddr*>(&own));
}

/// Returns the address from which this machine would send to PyTorch's store. Connecting a UDP socket only
/// looks up the route.
std::string address_towards_master() {
  const auto master = variable("MASTER_ADDR");
  const Resolved target = master ? resolve(*master, 1, 0) : Resolved(nullptr, freeaddrinfo);
  if (!target) return "";
  const Descriptor probe(socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), target->ai_addr, target->ai_addrlen) == 0 ? local_address(probe) : "";
}

std::string default_interface() {
  std::ifstream routes("/proc/self/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string interface;
    std::string destination;
    if (std::istringstream(line) >> interface >> destination && destination == "00000000") return interface;
  }
  return "";
}

bool is_virtual_interface(std::string_view interface) {
  const std::array kinds{"docker", "br-",     "virbr",  "veth", "cni",
                         "cali",   "flannel", "podman", "lxc",  "kube-"};
  return std::ranges::any_of(kinds, [&](const char* kind) { return interface.starts_with(kind); });
}

/// Returns this machine's addresses, the likeliest first. If FARHEAP_INTERFACE names interfaces that have
/// addresses, it returns only those.
std::vector<std::string> own_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::string names = cat(',', variable("FARHEAP_INTERFACE").value_or(""), ',');
  std::erase(names, ' ');
  const std::string towards_master = address_towards_master();
  const std::string outwards = default_interface();

  // An address is ranked by its drawbacks, the worst first: its interface is not named, it does not lead to
  // MASTER_ADDR, it is not on the default route, its interface is virtual, and it is IPv6.
  using Drawbacks = std::tuple<bool, bool, bool, bool, bool>;
  std::vector<std::pair<Drawbacks, std::string>> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string host = numeric_host(entry->ifa_addr);
    const bool is_named = names.find(cat(',', entry->ifa_name, ',')) != std::string::npos;
    if (host.empty() || host.starts_with("fe80:") || (entry->ifa_flags & IFF_RUNNING) == 0 ||
        ((entry->ifa_flags & IFF_LOOPBACK) != 0 && !is_named))
      continue;
    found.emplace_back(
        std::tuple(!is_named, host != towards_master, entry->ifa_name != outwards,
                   is_virtual_interface(entry->ifa_name), entry->ifa_addr->sa_family == AF_INET6),
        host);
  }
  std::ranges::stable_sort(found, {}, [](const auto& address) { return address.first; });
  std::vector<std::string> hosts;
  for (const auto& [drawbacks, host] : found) {
    if (std::get<0>(drawbacks) == std::get<0>(found.front().first)) hosts.push_back(host);
  }
  return hosts.empty() ? std::vector<std::string>{kLoopback} : hosts;
}

/// Nothing reserves the port until a daemon listens on it. So it is chosen below the ports that Linux and
/// Kubernetes hand out, and below those that PyTorch's users choose.
std::uint16_t free_port(const std::string& host) {
  constexpr std::uint64_t kFirst = 13000;
  constexpr std::uint64_t kCount = 16000;
  for (int attempts = 1;; ++attempts) {
    const auto port = static_cast<std::uint16_t>(kFirst + random_id() % kCount);
    const Resolved address = resolve(host, port);
    if (!address || attempts == 100) return port;
    const Descriptor probe(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (bind(probe.get(), address->ai_addr, address->ai_addrlen) == 0 || errno != EADDRINUSE) return port;
  }
}

std::string random_digits(std::size_t count) {
  std::string digits;
  while (digits.size() < count) digits += id_digits(random_id(), 1);
  return digits;
}

std::string this_machine() { return id_digits(machine_fingerprint(), UniqueId::kMachineDigits); }

struct ConnectAttempt {
  std::string host;
  Descriptor stream;
  bool is_open = false;

  /// Closes `stream` if it has failed.
  void poll_once() {
    pollfd state{.fd = stream.get(), .events = POLLOUT};
    if (poll(&state, 1, 0) <= 0) return;
    is_open = state.revents == POLLOUT;
    if (!is_open) stream = {};
  }
};

}  // namespace

UniqueId make_unique_id() {
  UniqueId id{.name = random_digits(UniqueId::kNameDigits),
              .secret = random_digits(UniqueId::kSecretDigits),
              .machine = this_machine(),
              .hosts = own_addresses()};
  id.port = free_port(id.hosts.front());
  return id;
}

bool was_made_here(const UniqueId& id) { return id.machine == this_machine(); }

bool has_only_loopback(const UniqueId& id) { return id.hosts.front() == kLoopback; }

std::string host_and_port(const std::string& host, std::uint16_t port) {
  return host.find(':') == std::string::npos ? cat(host, ':', port) : cat('[', host, "]:", port);
}

std::optional<Route> find_route(const UniqueId& id, const Hooks& hooks) {
  std::vector<ConnectAttempt> attempts;
  for (const std::string& host : id.hosts) {
    const Resolved target = resolve(host, id.port);
    if (!target) continue;
    Descriptor stream(socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(stream.get(), target->ai_addr, target->ai_addrlen) == 0 || errno == EINPROGRESS)
      attempts.push_back({host, std::move(stream)});
  }
  // A later address counts only after those before it have had this long, so that all machines choose alike.
  constexpr auto kHeadStart = std::chrono::milliseconds(200);
  const Backoff backoff(hooks, std::chrono::seconds(1));
  do {
    for (ConnectAttempt& attempt : attempts) attempt.poll_once();
    std::erase_if(attempts, [](const ConnectAttempt& attempt) { return !attempt.stream; });
    const auto open = std::ranges::find_if(attempts, &ConnectAttempt::is_open);
    if (open != attempts.end() && (open == attempts.begin() || backoff.spent() > kHeadStart))
      return Route{local_address(open->stream), open->host};
  } while (!attempts.empty() && backoff.pause());
  return std::nullopt;
}

}  // namespace farheap::client
