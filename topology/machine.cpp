// What hwloc knows. What it does not know about NICs is in nics.cpp.
#include "topology/machine.hpp"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "common/small_file.hpp"
#include "topology/nics.hpp"

namespace farheap::topology {
namespace {

constexpr unsigned kNvidia = 0x10de;
constexpr unsigned kAmazon = 0x1d0f;
constexpr unsigned kDisplayClass = 0x03;

Cpus list(hwloc_const_cpuset_t set) {
  constexpr int kMostCpus = 65536;  // a set can be infinite
  Cpus cpus;
  for (int cpu = hwloc_bitmap_first(set); cpu >= 0 && cpu < kMostCpus; cpu = hwloc_bitmap_next(set, cpu))
    cpus.push_back(cpu);
  return cpus;
}

std::string bus_id_of(const hwloc_obj& device) {
  const auto& pci = device.attr->pcidev;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", unsigned{pci.domain}, unsigned{pci.bus},
                unsigned{pci.dev}, unsigned{pci.func});
  return text.data();
}

std::string info(hwloc_obj_t object, const std::string& name) {
  const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
  return value != nullptr ? value : "";
}

class Tree {
 public:
  explicit Tree(const std::string& xml_file) {
    hwloc_topology_t made = nullptr;
    if (hwloc_topology_init(&made) != 0) throw_errno("start hwloc");
    tree_.reset(made);
    hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);  // ranks may be allowed more
    // These would open the GPUs, or run on every CPU in turn. The last leaks, and adds only names to /sys.
    for (const char* component : {"cuda", "nvml", "opencl", "gl", "rsmi", "levelzero", "x86", "pci"})
      hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);

    if (xml_file.empty()) {
      if (hwloc_topology_load(made) == 0) return;
      throw Failure(Code::unavailable, "hwloc cannot describe this machine: ", describe_errno(errno),
                    "; unset any HWLOC_ variables, or set topology_file");
    }
    const std::string xml = read_small_file(xml_file, "topology file", 16 * kMiB);
    if (hwloc_topology_set_xmlbuffer(made, xml.c_str(), static_cast<int>(xml.size() + 1)) != 0 ||
        hwloc_topology_load(made) != 0) {
      throw Failure(Code::invalid_argument, quote(xml_file),
                    " is not XML that hwloc " HWLOC_VERSION " reads; ",
                    "save one with `lstopo --whole-io FILE.xml`");
    }
  }

  std::vector<hwloc_obj_t> all(hwloc_obj_type_t type) const {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(tree_.get(), type, next)) != nullptr;)
      objects.push_back(next);
    return objects;
  }

  Machine without_nics() const {
    Machine machine;
    for (hwloc_obj_t node : all(HWLOC_OBJ_NUMANODE)) {
      if (hwloc_bitmap_iszero(node->cpuset) == 0)
        machine.numa_nodes.push_back(
            {static_cast<int>(node->os_index), package_of(node), list(node->cpuset)});
    }
    for (hwloc_obj_t device : all(HWLOC_OBJ_PCI_DEVICE)) {
      if (device->attr->pcidev.vendor_id == kNvidia && device->attr->pcidev.class_id >> 8U == kDisplayClass)
        machine.gpus.push_back({locate(device)});
    }
    std::ranges::sort(machine.gpus, {}, [](const Gpu& gpu) { return gpu.at.bus_id; });
    return machine;
  }

  Location locate(hwloc_obj_t object) const {
    Location at;
    for (; object->cpuset == nullptr; object = object->parent) {
      if (object->type == HWLOC_OBJ_PCI_DEVICE) at.bus_id = bus_id_of(*object);
      if (object->type == HWLOC_OBJ_BRIDGE) at.bridges.insert(at.bridges.begin(), object->gp_index);
    }
    if (at.bus_id.empty()) return {};
    at.cpus = list(object->cpuset);
    at.package = package_of(object);
    // Memory with no CPUs of its own, such as a GPU's, may be attached beside the first node.
    for (hwloc_obj_t node : all(HWLOC_OBJ_NUMANODE)) {
      if (at.numa < 0 && hwloc_bitmap_isincluded(object->cpuset, node->cpuset) != 0)
        at.numa = static_cast<int>(node->os_index);
    }
    return at;
  }

  /// A name is tried last, because a network namespace may have given it to another device.
  Location locate(const Nic& nic) const {
    for (hwloc_obj_t device : all(HWLOC_OBJ_PCI_DEVICE)) {
      if (bus_id_of(*device) == nic.at.bus_id) return locate(device);
    }
    for (hwloc_obj_t device : all(HWLOC_OBJ_OS_DEVICE)) {
      if (device->name != nullptr && device->name == nic.name) return locate(device);
    }
    return {};
  }

 private:
  int package_of(hwloc_obj_t object) const {
    for (hwloc_obj_t package : all(HWLOC_OBJ_PACKAGE)) {
      if (hwloc_bitmap_isincluded(object->cpuset, package->cpuset) != 0)
        return static_cast<int>(package->logical_index);
    }
    return -1;
  }

  std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> tree_{nullptr, hwloc_topology_destroy};
};

Nic saved_rdma_device(hwloc_obj_t device) {
  constexpr std::string_view kActive = "4";
  const hwloc_obj& parent = *device->parent;
  const bool is_efa = parent.type == HWLOC_OBJ_PCI_DEVICE && parent.attr->pcidev.vendor_id == kAmazon;
  Nic nic{.name = device->name, .medium = is_efa ? Medium::efa : Medium::verbs, .port = 1};
  nic.is_up = info(device, "Port1State").empty();
  for (const unsigned port : {2, 1}) {
    if (info(device, cat("Port", port, "State")) != kActive) continue;
    nic.port = port;
    nic.is_up = true;
  }
  return nic;
}

}  // namespace

std::string describe(const Cpus& cpus) {
  std::string text;
  for (std::size_t first = 0; first < cpus.size();) {
    std::size_t last = first;
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += cat(first > 0 ? "," : "", cpus[first], last > first ? cat('-', cpus[last]) : "");
    first = last + 1;
  }
  return text;
}

bool overlap(const Cpus& a, const Cpus& b) {
  return std::ranges::any_of(a, [&](unsigned cpu) { return std::ranges::binary_search(b, cpu); });
}

Machine discover_machine(const std::string& xml_file) {
  const Tree tree(xml_file);
  Machine machine = tree.without_nics();
  machine.nics = list_nics();
  for (Nic& nic : machine.nics) nic.at = tree.locate(nic);
  return machine;
}

Machine read_machine(const std::string& xml_file) {
  const Tree tree(xml_file);
  Machine machine = tree.without_nics();
  for (hwloc_obj_t device : tree.all(HWLOC_OBJ_OS_DEVICE)) {
    const auto type = device->attr->osdev.type;
    if (device->name == nullptr || (type != HWLOC_OBJ_OSDEV_OPENFABRICS && type != HWLOC_OBJ_OSDEV_NETWORK))
      continue;
    Nic nic{.name = device->name, .medium = Medium::tcp, .is_up = true};
    if (type == HWLOC_OBJ_OSDEV_OPENFABRICS) nic = saved_rdma_device(device);
    if (nic.name.starts_with("hsn"))
      nic = {.name = "cxi" + nic.name.substr(3), .medium = Medium::cxi, .is_up = true};
    nic.at = tree.locate(device);
    if (nic.at.bus_id.empty()) nic.unfit = "it is not on the PCI bus";
    machine.nics.push_back(std::move(nic));
  }
  std::ranges::sort(machine.nics, {}, &Nic::name);
  return machine;
}

}  // namespace farheap::topology
