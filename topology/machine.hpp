// A machine's NUMA nodes, GPUs and NICs, and where each device is plugged in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/medium.hpp"

namespace farheap::topology {

/// The operating system's numbers of some CPUs, in ascending order.
using Cpus = std::vector<unsigned>;

/// Returns a list such as "0-15,32-47".
std::string describe(const Cpus& cpus);
/// Whether the two sets have a CPU in common.
bool overlap(const Cpus& a, const Cpus& b);

/// Where a device is plugged in. Every field is empty or -1 for a device that is not on the PCI bus.
struct Location {
  std::string bus_id;
  std::vector<std::uint64_t> bridges;  ///< The bridges above it, from its host bridge down.
  int numa = -1;
  int package = -1;
  Cpus cpus;
};

/// A NUMA node that has CPUs.
struct NumaNode {
  int id;
  int package;
  Cpus cpus;
};

/// An NVIDIA GPU.
struct Gpu {
  Location at;
};

/// An address of an interface, and its network in CIDR notation.
struct IpAddress {
  std::string host;
  std::string network;
};

/// A network interface or an RDMA device.
struct Nic {
  std::string name;
  Medium medium;
  Location at;
  unsigned port = 0;  ///< The port of an RDMA device.
  bool is_up = false;
  std::uint64_t megabits = 0;  ///< Its speed in Mbit/s, or 0 if that is unknown.
  bool is_roce = false;
  std::string network;  ///< NICs on the same network need no router between them.
  std::vector<IpAddress> addresses;
  bool is_coming_up = false;  ///< An RDMA port has a carrier, and is waiting for its subnet manager.
  std::string unfit;          ///< Why it is used only if it is named, such as "it is a bridge".
};

/// The devices of one machine.
struct Machine {
  std::vector<NumaNode> numa_nodes;
  std::vector<Gpu> gpus;  ///< These are sorted by PCI address, as in nvidia-smi.
  std::vector<Nic> nics;  ///< These are sorted by name.
};

/// Describes this machine as it is now. If `xml_file` is not empty, the places of the devices come from that
/// hwloc file.
Machine discover_machine(const std::string& xml_file);
/// Describes the machine on which `lstopo` saved the file. Its Ethernet links count as up, since the file
/// does not say.
Machine read_machine(const std::string& xml_file);

}  // namespace farheap::topology
