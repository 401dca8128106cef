#include "tools/cli/commands/topo.hpp"

#include "common/failure.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/table.hpp"
#include "topology/report.hpp"

namespace farheap::cli {
namespace {

struct TopologyReport {
  std::string source;
  wire::Topology topology;
};

wire::Topology plan_for(const TopoOptions& options) {
  const topology::Machine machine =
      options.xml_file.empty() ? topology::discover_machine("") : topology::read_machine(options.xml_file);
  const std::vector<topology::Selection> selections = topology::select_nics(machine, options.interface, "");
  const topology::Selection selection = selections.empty() ? topology::Selection() : selections.front();
  return topology::report(machine, selection,
                          topology::pair_gpus(machine.gpus, selection.nics, options.gpu_nics));
}

TopologyReport find_topology(const TopoOptions& options) {
  try {
    if (options.xml_file.empty() && options.interface.empty() && options.gpu_nics.empty())
      return {"as the running daemon uses it", fetch_topology(options.socket)};
  } catch (const Failure& failure) {
    if (failure.code() != Code::unavailable || options.needs_daemon) throw;
  }
  return {cat("as a daemon would use ", options.xml_file.empty() ? "this machine" : quote(options.xml_file)),
          plan_for(options)};
}

std::string number(int value) { return value < 0 ? "" : cat(value); }
Json number_or_null(int value) { return value < 0 ? Json() : Json(value); }

std::string speed(std::uint64_t megabits) {
  if (megabits == 0) return "";
  return megabits % 1000 == 0 ? cat(megabits / 1000, " Gb/s") : cat(megabits, " Mb/s");
}

Cell use_of(const wire::Topology::Nic& nic, const wire::Topology& topology) {
  if (!nic.skipped().empty())
    return {"skipped: " + nic.skipped(), nic.is_chosen() ? Style::bad : Style::faint};
  std::vector<std::string> gpus;
  for (int gpu = 0; gpu < topology.gpus_size(); ++gpu) {
    if (std::ranges::count(topology.gpus(gpu).nics(), nic.name()) > 0) gpus.push_back(cat(gpu));
  }
  return {gpus.empty() ? "used, for host memory" : "used, by GPU " + with_commas(gpus), Style::good};
}

std::string as_text(const TopologyReport& found) {
  const wire::Topology& topology = found.topology;
  std::vector<Row> gpus{headings({"GPU", "PCI", "NUMA", "NICS", "WHY"})};
  for (const wire::Topology::Gpu& gpu : topology.gpus())
    gpus.push_back(
        {cat(gpus.size() - 1), gpu.bus_id(), number(gpu.numa()), with_commas(gpu.nics()), gpu.reason()});
  std::vector<Row> nics{headings({"NIC", "KIND", "PCI", "NUMA", "SPEED", "NETWORK", "USE"})};
  for (const wire::Topology::Nic& nic : topology.nics()) {
    nics.push_back({nic.name(), nic.medium(), nic.bus_id(), number(nic.numa()), speed(nic.megabits()),
                    nic.network(), use_of(nic, topology)});
  }
  std::vector<Row> nodes{headings({"NUMA", "PACKAGE", "CPUS"})};
  for (const wire::Topology::NumaNode& node : topology.numa_nodes())
    nodes.push_back({cat(node.id()), number(node.package()), node.cpus()});
  return cat("The topology ", found.source, "\n\n",
             gpus.size() > 1 ? format_table(gpus) : "No GPU is on the PCI bus.\n", '\n', format_table(nics),
             '\n', format_table(nodes));
}

}  // namespace

Json topology_as_json(const wire::Topology& topology) {
  Json whole{{"gpus", Json::array()}, {"nics", Json::array()}, {"numa_nodes", Json::array()}};
  for (const wire::Topology::Gpu& gpu : topology.gpus()) {
    whole["gpus"].push_back({{"pci", gpu.bus_id()},
                             {"numa", number_or_null(gpu.numa())},
                             {"nics", gpu.nics()},
                             {"reason", gpu.reason()}});
  }
  for (const wire::Topology::Nic& nic : topology.nics()) {
    whole["nics"].push_back({{"name", nic.name()},
                             {"kind", nic.medium()},
                             {"pci", or_null(nic.bus_id())},
                             {"numa", number_or_null(nic.numa())},
                             {"megabits", nic.megabits() == 0 ? Json() : Json(nic.megabits())},
                             {"network", or_null(nic.network())},
                             {"skipped", or_null(nic.skipped())}});
  }
  for (const wire::Topology::NumaNode& node : topology.numa_nodes())
    whole["numa_nodes"].push_back(
        {{"id", node.id()}, {"package", number_or_null(node.package())}, {"cpus", node.cpus()}});
  return whole;
}

std::string show_topology(const TopoOptions& options, bool json) {
  const TopologyReport found = find_topology(options);
  if (!json) return as_text(found);
  Json whole{{"source", found.source}};
  whole.update(topology_as_json(found.topology));
  return format_json(whole);
}

wire::Topology topology_of_this_machine() { return plan_for({}); }

}  // namespace farheap::cli
