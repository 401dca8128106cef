#include "topology/nics.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>

#include "common/descriptor.hpp"

namespace farheap::topology {
namespace {

namespace fs = std::filesystem;

/// Interfaces are asked through a socket, because /sys may show those of another network namespace.
class Interface {
 public:
  explicit Interface(std::string name) : name_(std::move(name)) {}

  bool is_up() const {
    return (ask(SIOCGIFFLAGS).ifr_flags & (IFF_UP | IFF_RUNNING)) == (IFF_UP | IFF_RUNNING);
  }
  int link_type() const { return ask(SIOCGIFHWADDR).ifr_hwaddr.sa_family; }

  ethtool_drvinfo driver() const {
    ethtool_drvinfo answer{.cmd = ETHTOOL_GDRVINFO};
    ask(SIOCETHTOOL, &answer);
    return answer;
  }

  std::uint64_t megabits() const {
    ethtool_cmd answer{.cmd = ETHTOOL_GSET};
    ask(SIOCETHTOOL, &answer);
    const std::uint32_t speed = ethtool_cmd_speed(&answer);
    return speed == static_cast<std::uint32_t>(SPEED_UNKNOWN) ? 0 : speed;
  }

 private:
  /// What the kernel cannot answer stays zero.
  ifreq ask(unsigned long question, void* data = nullptr) const {
    ifreq request{};
    name_.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(data);
    ioctl(socket_.get(), question, &request);
    return request;
  }

  std::string name_;
  Descriptor socket_ = Descriptor::checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "ask about a NIC");
};

std::string why_unfit(int link_type, std::string_view driver) {
  if (link_type == ARPHRD_LOOPBACK) return "it is loopback";
  if (driver == "bridge" || driver == "openvswitch") return "it is a bridge";
  if (driver == "dummy") return "it leads nowhere";
  const bool tunnels = driver == "vxlan" || driver == "geneve" || driver == "tun";
  return tunnels || (link_type != ARPHRD_ETHER && link_type != ARPHRD_INFINIBAND) ? "it is an overlay" : "";
}

template <class Socket, class Address>
IpAddress read_address(const ifaddrs& entry, Address Socket::*field) {
  using Bytes = std::array<unsigned char, sizeof(Address)>;
  auto bytes = std::bit_cast<Bytes>(reinterpret_cast<const Socket*>(entry.ifa_addr)->*field);
  const auto mask = std::bit_cast<Bytes>(reinterpret_cast<const Socket*>(entry.ifa_netmask)->*field);
  const auto text = [&] {
    std::array<char, INET6_ADDRSTRLEN> letters{};
    return std::string(inet_ntop(entry.ifa_addr->sa_family, bytes.data(), letters.data(), letters.size()));
  };
  const std::string host = text();
  int prefix = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] &= mask[i];
    prefix += std::popcount(mask[i]);
  }
  return {host, cat(text(), '/', prefix)};
}

std::map<std::string, Nic> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::map<std::string, Nic> nics;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::string_view label = entry->ifa_name;
    auto& addresses = nics[std::string(label.substr(0, label.find(':')))].addresses;
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET) addresses.push_back(read_address(*entry, &sockaddr_in::sin_addr));
    if (family == AF_INET6) addresses.push_back(read_address(*entry, &sockaddr_in6::sin6_addr));
    std::erase_if(addresses, [](const IpAddress& address) { return address.host.starts_with("fe80:"); });
  }
  for (auto& [name, nic] : nics) {
    const Interface interface(name);
    const ethtool_drvinfo driver = interface.driver();
    nic.name = name;
    nic.medium = Medium::tcp;
    nic.at.bus_id = driver.bus_info;
    nic.is_up = interface.is_up();
    nic.megabits = interface.megabits();
    nic.unfit = why_unfit(interface.link_type(), driver.driver);
    if (nic.unfit.empty() && nic.addresses.empty()) nic.unfit = "it has no address";
    if (!nic.addresses.empty()) nic.network = nic.addresses.front().network;
  }
  return nics;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

std::vector<fs::path> entries_of(const fs::path& directory) {
  std::error_code none;
  std::vector<fs::path> entries(fs::directory_iterator(directory, none), {});
  std::ranges::sort(entries);
  return entries;
}

/// The name of what a symbolic link leads to.
std::string target_of(const fs::path& link) {
  std::error_code none;
  return fs::canonical(link, none).filename();
}

const fs::path kVerbsDevices = "/sys/class/infiniband";
const fs::path kCxiDevices = "/sys/class/cxi";

Nic read_verbs_device(const fs::path& device, const std::map<std::string, Nic>& interfaces) {
  Nic nic{.name = device.filename(),
          .medium = target_of(device / "device/driver") == "efa" ? Medium::efa : Medium::verbs,
          .at = {.bus_id = target_of(device / "device")}};
  for (const unsigned port : {1, 2, 3, 4, 1}) {
    nic.port = port;
    nic.is_up = is_link_up(nic);
    if (nic.is_up) break;
  }
  const fs::path port = device / "ports" / cat(nic.port);
  nic.megabits = static_cast<std::uint64_t>(1000 * std::strtod(first_line(port / "rate").c_str(), nullptr));
  nic.is_coming_up = !nic.is_up && first_line(port / "phys_state").ends_with(": LinkUp");
  nic.is_roce = first_line(port / "link_layer") == "Ethernet";
  if (const auto under = interfaces.find(first_line(port / "gid_attrs/ndevs/0")); under != interfaces.end()) {
    nic.network = under->second.network;
  } else if (nic.medium == Medium::verbs) {
    nic.network = first_line(port / "gids/0").substr(0, std::strlen("fe80:0000:0000:0000"));
  }
  return nic;
}

}  // namespace

std::vector<Nic> list_nics() {
  const std::map<std::string, Nic> interfaces = list_interfaces();
  std::vector<Nic> nics;
  for (const fs::path& device : entries_of(kVerbsDevices))
    nics.push_back(read_verbs_device(device, interfaces));
  for (const fs::path& device : entries_of(kCxiDevices)) {
    Nic& nic = nics.emplace_back(Nic{device.filename(), Medium::cxi, {target_of(device / "device")}});
    nic.is_up = is_link_up(nic);
  }
  for (const auto& [name, nic] : interfaces) nics.push_back(nic);
  std::ranges::sort(nics, {}, &Nic::name);
  return nics;
}

bool is_link_up(const Nic& nic) {
  if (nic.medium == Medium::tcp) return Interface(nic.name).is_up();
  if (nic.medium != Medium::cxi)
    return first_line(kVerbsDevices / nic.name / "ports" / cat(nic.port) / "state").ends_with(": ACTIVE");
  const std::vector<fs::path> interfaces = entries_of(kCxiDevices / nic.name / "device/net");
  return interfaces.empty() || first_line(interfaces.front() / "operstate") != "down";
}

}  // namespace farheap::topology
