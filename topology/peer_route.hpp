// The way that PCIe transfers between two GPUs take, which decides whether they can be trusted.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace farheap::topology {

/// NVIDIA documents that every route but `one_switch` can corrupt data silently, even where the driver allows
/// peer access. An IOMMU can drop a transfer, and a host bridge can reorder its writes.
enum class PeerRoute : std::uint8_t {
  one_switch,
  unknown,          ///< A GPU is missing from the machine's description.
  virtual_machine,  ///< Its switches need not be real, and its host has an IOMMU.
  host_bridge,
  /// With an IOMMU in any mode, Linux makes switches send all transfers through the host bridge.
  iommu
};

/// The GPUs of a machine, and what lies between them.
struct PciTree {
  std::vector<Gpu> gpus;
  /// The PCI addresses of the GPUs that are behind an IOMMU.
  std::vector<std::string> behind_iommu;
  bool is_virtual = false;

  /// Returns the route between the GPUs with these PCI addresses.
  PeerRoute route(const std::string& from, const std::string& to) const;
};

/// Asks the kernel about the GPUs of `machine`. `root` is the folder that holds sys/ and proc/.
PciTree discover_pci_tree(const Machine& machine, const std::string& root = "/");

}  // namespace farheap::topology
