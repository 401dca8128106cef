#include "daemon/network/rank_placement.hpp"

#include <algorithm>

#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kLongestCpuMask = 1024;

topology::Cpus unpack_cpus(std::string_view mask) {
  topology::Cpus cpus;
  for (unsigned cpu = 0; cpu < 8 * std::min(mask.size(), kLongestCpuMask); ++cpu) {
    if (((mask[cpu / 8] >> (cpu % 8)) & 1) != 0) cpus.push_back(cpu);
  }
  return cpus;
}

std::optional<std::size_t> find_gpu(const topology::Machine& machine, const std::string& bus_id) {
  for (std::size_t i = 0; i < machine.gpus.size(); ++i) {
    if (machine.gpus[i].at.bus_id == bus_id) return i;
  }
  return std::nullopt;
}

bool is_pinned(const topology::Machine& machine, const topology::Cpus& cpus) {
  return !cpus.empty() && !std::ranges::all_of(machine.numa_nodes, [&](const topology::NumaNode& node) {
    return topology::overlap(node.cpus, cpus);
  });
}

Rails named_rails(const std::vector<topology::Nic>& nics, const std::string& names) {
  Rails rails{.is_strict = true};
  for (const std::size_t rail : topology::find_nics(nics, names, ',', "FARHEAP_NIC")) {
    if (nics[rail].is_up) rails.preferred.push_back(static_cast<Rail>(rail));
  }
  if (rails.preferred.empty())
    throw Failure(Code::unavailable, "FARHEAP_NIC: the link of ", quote(names),
                  " is down; name another, or none");
  return rails;
}

}  // namespace

RankPlacement::RankPlacement(const Network& network, uid_t uid, const wire::Join& join)
    : cpus(unpack_cpus(join.affinity_hints().cpus())),
      gpu(printable(join.affinity_hints().gpu().substr(0, 32))),
      rank_(join.rank()) {
  const std::vector<topology::Nic>& nics = network.nics();
  if (const std::string& names = join.affinity_hints().nics(); !names.empty() && !nics.empty()) {
    rails = named_rails(nics, names.substr(0, kMaxNameBytes));
    reason = "set by FARHEAP_NIC";
  }
  choose_rails(network);

  std::vector<std::uint32_t> workers;
  const int numa = rails.preferred.empty() ? -1 : nics[rails.preferred.front()].at.numa;
  const bool is_any_near = std::ranges::count(network.worker_resources(), numa, &WorkerResources::numa) > 0;
  for (std::uint32_t i = 0; i < network.worker_resources().size(); ++i) {
    if (!is_any_near || network.worker_resources()[i].numa == numa) workers.push_back(i);
  }
  // A job's ranks share a worker where they can, since frames between workers go through a NIC.
  worker = workers[(std::hash<std::string>()(join.name()) + uid) % workers.size()];
}

void RankPlacement::bind_gpu(const Network& network, const std::string& bus_id) {
  gpu = bus_id;
  choose_rails(network);
}

/// Most programs that choose their GPU late give the nth rank of a node the nth GPU.
void RankPlacement::choose_rails(const Network& network) {
  if (rails.is_strict) return;
  const topology::Machine& machine = network.machine();
  topology::Choice choice = topology::pair_cpus(cpus, rank_, network.nics());
  if (const auto own = find_gpu(machine, gpu)) {
    choice = network.gpu_nics()[*own];
    choice.reason = cat("for its GPU: ", choice.reason);
  } else if (gpu.empty() && !machine.gpus.empty() && !is_pinned(machine, cpus)) {
    const std::size_t likely = rank_ % machine.gpus.size();
    choice = {network.gpu_nics()[likely].nics, cat("those of GPU ", likely, ", until it binds a GPU")};
  }
  rails.preferred.assign(choice.nics.begin(), choice.nics.end());
  reason = choice.reason;
}

std::string RankPlacement::warning(const Network& network, bool uses_nics) const {
  const auto own = find_gpu(network.machine(), gpu);
  if (!own) return "";
  const topology::Location& at = network.machine().gpus[*own].at;
  if (!cpus.empty() && !at.cpus.empty() && !topology::overlap(cpus, at.cpus)) {
    return cat("it is pinned to CPUs ", topology::describe(cpus), ", far from its GPU; pin it to CPUs ",
               topology::describe(at.cpus), ", or give it another GPU");
  }
  const int numa = network.worker_resources()[worker].numa;
  const int nic_numa = rails.preferred.empty() ? -1 : network.nics()[rails.preferred.front()].at.numa;
  if (!uses_nics || numa < 0 || nic_numa < 0 || numa == nic_numa) return "";
  return cat("its worker is on NUMA node ", numa, " and its NIC on ", nic_numa,
             "; choose the GPU before joining");
}

}  // namespace farheap::daemon
