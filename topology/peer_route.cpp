#include "topology/peer_route.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "common/text.hpp"
#include "topology/pairing.hpp"

namespace farheap::topology {
namespace {

bool has_hypervisor(const std::string& root) {
  std::ifstream cpus(root + "proc/cpuinfo");
  for (std::string line; std::getline(cpus, line);) {
    if (line.starts_with("flags")) return cat(line, ' ').find(" hypervisor ") != std::string::npos;
  }
  return false;
}

}  // namespace

PeerRoute PciTree::route(const std::string& from, const std::string& to) const {
  const auto bus_id = [](const Gpu& gpu) { return gpu.at.bus_id; };
  const auto source = std::ranges::find(gpus, from, bus_id);
  const auto target = std::ranges::find(gpus, to, bus_id);
  if (source == gpus.end() || target == gpus.end()) return PeerRoute::unknown;
  if (is_virtual) return PeerRoute::virtual_machine;
  if (!share_switch(source->at, target->at)) return PeerRoute::host_bridge;
  if (std::ranges::count(behind_iommu, from) > 0 || std::ranges::count(behind_iommu, to) > 0)
    return PeerRoute::iommu;
  return PeerRoute::one_switch;
}

PciTree discover_pci_tree(const Machine& machine, const std::string& root) {
  PciTree tree{.gpus = machine.gpus, .is_virtual = has_hypervisor(root)};
  for (const Gpu& gpu : machine.gpus) {
    const std::string group = cat(root, "sys/bus/pci/devices/", gpu.at.bus_id, "/iommu_group");
    if (access(group.c_str(), F_OK) == 0) tree.behind_iommu.push_back(gpu.at.bus_id);
  }
  return tree;
}

}  // namespace farheap::topology
