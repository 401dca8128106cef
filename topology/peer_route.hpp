// The way that PCIe transfers between two GPUs take, which decides whether they can be trusted.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace farheap::topology {

/// NVIDIA documents that all but the first can corrupt data silently, even where the driver allows peer
/// access: an IOMMU can drop a transfer, and a host bridge can reorder its writes.
enum class PeerRoute : std::uint8_t {
  one_switch,
  unknown,          ///< a GPU is missing from the machine's description
  virtual_machine,  ///< where the switches that it shows need not be real, and the host has an IOMMU
  host_bridge,
  iommu  ///< in any mode, since Linux then has switches send all transfers through the host bridge
};

/// The GPUs of a machine, and what lies between them.
struct PciTree {
  std::vector<Gpu> gpus;
  std::vector<std::string> behind_iommu;  ///< PCI addresses
  bool is_virtual = false;

  /// Between the GPUs with these PCI addresses.
  PeerRoute route(const std::string& from, const std::string& to) const;
};

/// Asks the kernel about the GPUs of `machine`. `root` is the folder that holds sys/ and proc/.
PciTree discover_pci_tree(const Machine& machine, const std::string& root = "/");

}  // namespace farheap::topology
