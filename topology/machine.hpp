// A machine's NUMA nodes, GPUs and NICs, and where each device is plugged in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/medium.hpp"

namespace farheap::topology {

/// The system's numbers, in rising order.
using Cpus = std::vector<unsigned>;

/// Like "0-15,32-47".
std::string describe(const Cpus& cpus);
bool overlap(const Cpus& a, const Cpus& b);

/// All of it is empty or -1 for a device that is nowhere in particular.
struct Location {
  std::string bus_id;
  std::vector<std::uint64_t> bridges;  ///< from its host bridge down
  int numa = -1;
  int package = -1;
  Cpus cpus;
};

struct NumaNode {
  int id;
  int package;
  Cpus cpus;
};

struct Gpu {
  Location at;
};

struct IpAddress {
  std::string host;
  std::string network;
};

struct Nic {
  std::string name;
  Medium medium;
  Location at;
  unsigned port = 0;  ///< of an RDMA device
  bool is_up = false;
  std::uint64_t megabits = 0;  ///< 0 if unknown
  bool is_roce = false;
  std::string network;  ///< NICs that have the same can reach each other without a router
  std::vector<IpAddress> addresses;
  std::string unfit;  ///< why it is used only if it is named, such as "it is a bridge"
};

struct Machine {
  std::vector<NumaNode> numa_nodes;
  std::vector<Gpu> gpus;  ///< in the order of their PCI addresses, which is that of nvidia-smi
  std::vector<Nic> nics;  ///< by name
};

/// This machine as it is now. If `xml_file` is not empty, hwloc takes places from that instead of the system.
Machine discover_machine(const std::string& xml_file);
/// The machine on which `lstopo` saved the file. Its Ethernet links count as up, since the file does not say.
Machine read_machine(const std::string& xml_file);

}  // namespace farheap::topology
