#include "daemon/memory/gpu_paths.hpp"

#include <algorithm>
#include <bit>

#include "common/text.hpp"

namespace farheap::daemon {
namespace {

using topology::PeerRoute;

std::string describe_risk(PeerRoute route) {
  if (route == PeerRoute::one_switch) return "a PCIe switch, and the daemon's setting gpu_peers is nvlink";
  const char* link = "PCIe, by a route that the daemon cannot see";
  if (route == PeerRoute::virtual_machine) link = "PCIe in a virtual machine";
  if (route == PeerRoute::host_bridge) link = "a CPU's PCIe host bridge";
  if (route == PeerRoute::iommu) link = "PCIe with the IOMMU on";
  return cat(link, ", which can corrupt data silently; if this machine is known to be safe, ",
             "set the daemon's gpu_peers to all");
}

}  // namespace

GpuLinks keep_trusted(GpuLinks links, GpuPeers level, const std::vector<std::string>& node,
                      const topology::PciTree& tree) {
  if (level == GpuPeers::none) links.maps = 0;
  if (level == GpuPeers::all) return links;
  // Only NVLink has native atomics between GPUs.
  const std::uint64_t over_pcie = links.maps & ~links.native_atomics;
  for (std::size_t other = 0; other < std::min(node.size(), links.routes.size()); ++other) {
    const std::uint64_t bit = std::uint64_t{1} << other;
    if ((over_pcie & bit) == 0) continue;
    links.routes[other] = tree.route(node.at(links.ordinal), node[other]);
    if (level == GpuPeers::nvlink || links.routes[other] != PeerRoute::one_switch) links.untrusted |= bit;
  }
  links.maps &= ~links.untrusted;
  return links;
}

GpuPath choose_path(const GpuLinks& from, const GpuLinks& to) {
  const std::uint64_t target = to.ordinal < 64 ? std::uint64_t{1} << to.ordinal : 0;
  if (from.maps == 0) return GpuPath::proxied("the daemon's setting gpu_peers is none");
  if ((from.untrusted & target) != 0) {
    return GpuPath::proxied(cat("GPU ", from.ordinal, " reaches GPU ", to.ordinal, " over ",
                                describe_risk(from.routes[to.ordinal])));
  }
  if ((from.maps & target) == 0)
    return GpuPath::proxied(cat("GPU ", from.ordinal, " has no peer access to GPU ", to.ordinal));
  return {true, (from.native_atomics & target) != 0};
}

bool has_native_atomics_with_all(const GpuLinks& links, std::size_t gpus) {
  return static_cast<std::size_t>(std::popcount(links.maps & links.native_atomics)) >= gpus;
}

}  // namespace farheap::daemon
