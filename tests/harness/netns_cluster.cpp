#include "tests/harness/netns_cluster.hpp"

#include <fcntl.h>
#include <sched.h>

#include <sstream>

#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

constexpr int kControl = 2;

int hold_namespace() {
  if (unshare(CLONE_NEWNET) == 0) pause();
  return 1;
}

void await_namespace(const cli::Process& holder) {
  const auto own = std::filesystem::read_symlink("/proc/self/ns/net");
  if (!eventually(
          [&] { return std::filesystem::read_symlink(cat("/proc/", holder.id(), "/ns/net")) != own; }))
    throw std::runtime_error("no network namespace was made");
}

bool succeeds(const std::vector<std::string>& command) {
  const auto exit = cli::Process(cli::Launch{command}).wait(kTestTimeout);
  return exit && exit->code == 0;
}

std::string port(int node, int network) { return cat("port", node, '-', network); }

}  // namespace

bool NetnsCluster::is_possible() {
  static const bool possible = succeeds({"sh", "-c", "unshare --net ip link add type veth 2>/dev/null"});
  return possible;
}

NetnsCluster::NetnsCluster(int nodes, Family family) : family_(family), switches_(hold_namespace) {
  await_namespace(switches_);
  std::string lines;
  for (int network = 0; network <= kControl; ++network)
    lines += cat("link add switch", network, " up type bridge\n");
  for (int node = 0; node < nodes; ++node) {
    await_namespace(hosts_.emplace_back(hold_namespace));
    for (int network = 0; network <= kControl; ++network) {
      lines += cat("link add ", port(node, network), " up master switch", network, " type veth peer name ",
                   network == kControl ? "uplink" : cat("nic", network), " netns ", hosts_.back().id(), '\n');
    }
  }
  configure(switches_, lines);

  const char* suffix = family == Family::ipv4 ? "/24" : "/64 nodad";
  for (int node = 0; node < nodes; ++node) {
    lines = "link set lo up\nlink add control type bridge\nlink set uplink up master control\n";
    for (int network = 0; network <= kControl; ++network) {
      const std::string device = network == kControl ? "control" : cat("nic", network);
      lines +=
          cat("link set ", device, " up\naddress add ", host(node, network), suffix, " dev ", device, '\n');
    }
    configure(node, lines);
  }
  for (int node = 0; node < nodes; ++node) await_carriers(node, "nic[01]", 2);
}

/// The kernel shows a change of carrier only some time after `ip` has returned.
void NetnsCluster::await_carriers(int node, const std::string& nics, int count) const {
  std::vector<std::string> command = enter(hosts_.at(node));
  command.insert(command.end(),
                 {"sh", "-c", cat("[ $(ip -brief link | grep -Ec '^", nics, "@\\S+ +UP') = ", count, " ]")});
  if (!eventually([&] { return succeeds(command); })) throw std::runtime_error("a carrier has not changed");
}

std::string NetnsCluster::host(int node, int network) const {
  return family_ == Family::ipv4 ? cat("10.77.", network, '.', node + 1)
                                 : cat("fd77:", network, "::", node + 1);
}

std::string NetnsCluster::control_host(int node) const {
  return family_ == Family::ipv4 ? host(node, kControl) : cat('[', host(node, kControl), ']');
}

std::string NetnsCluster::namespace_of(int node) const {
  return cat("/proc/", hosts_.at(node).id(), "/ns/net");
}

void NetnsCluster::move_to(int node) const {
  const Descriptor network(open(namespace_of(node).c_str(), O_RDONLY | O_CLOEXEC));
  if (setns(network.get(), CLONE_NEWNET) != 0) throw_errno("enter a network namespace");
}

cli::PrivateCluster::Adapt NetnsCluster::hosting() const {
  return [this](int node, cli::Launch& launch) {
    std::vector<std::string> prefix = enter(hosts_.at(node));
    // UCX looks for interfaces in /sys, which shows those of the namespace that mounted it.
    prefix.insert(prefix.end(),
                  {"unshare", "--mount", "sh", "-c", R"(mount -t sysfs sysfs /sys && exec "$@")", "-"});
    launch.command.insert(launch.command.begin(), prefix.begin(), prefix.end());
    launch.variables["FARHEAP_SOCKET"] =
        scratch_.path(cat("socket", node));  // an abstract one is its namespace's
    launch.variables["FARHEAP_LISTEN"] = control_host(node) + ":0";
    launch.variables["FARHEAP_INSECURE"] = "true";
  };
}

void NetnsCluster::cut(int node, int nic, Cut how) const {
  configure(switches_, cat("link set ", port(node, nic), how == Cut::cable ? " down" : " nomaster"));
  if (how == Cut::cable) await_carriers(node, cat("nic", nic), 0);
}

void NetnsCluster::restore(int node, int nic) const {
  configure(switches_, cat("link set ", port(node, nic), " up master switch", nic));
}

bool NetnsCluster::reset_connections(int node) const {
  std::vector<std::string> command = enter(hosts_.at(node));
  command.insert(command.end(),
                 {"sh", "-c", "ss --kill --tcp --no-header src 10.77.0.0/23 2>/dev/null | grep -q ."});
  return succeeds(command);
}

std::uint64_t NetnsCluster::bytes_sent(int node, int nic) const {
  const std::string table = read_file(cat("/proc/", hosts_.at(node).id(), "/net/dev"));
  std::istringstream columns(table.substr(table.find(':', table.find(cat("nic", nic))) + 1));
  std::uint64_t count = 0;
  for (int column = 0; column < 9; ++column) columns >> count;
  return count;
}

std::vector<std::string> NetnsCluster::enter(const cli::Process& holder) {
  return {"nsenter", "--net", "--target", cat(holder.id())};
}

void NetnsCluster::configure(const cli::Process& holder, const std::string& lines) const {
  std::vector<std::string> command = enter(holder);
  command.insert(command.end(), {"ip", "-batch", scratch_.write(cat("lines", getpid()), lines + '\n')});
  if (!succeeds(command)) throw std::runtime_error("ip refused: " + lines);
}

}  // namespace farheap::testing
