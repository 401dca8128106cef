#include "client/src/bootstrap/affinity_hints.hpp"

#include <sched.h>

#include <vector>

#include "common/cuda/gpu.hpp"

namespace farheap::client {
namespace {

/// Returns the bitmap for `wire::AffinityHints`, which is empty if the kernel does not give it.
std::string allowed_cpus() {
  for (std::vector<cpu_set_t> sets(1); sets.size() <= 64; sets.resize(2 * sets.size())) {
    const std::size_t bytes = sets.size() * sizeof(cpu_set_t);
    if (sched_getaffinity(0, bytes, sets.data()) != 0) continue;  // the kernel knows of more CPUs
    std::string cpus(bytes, '\0');
    for (std::size_t cpu = 0; cpu < 8 * bytes; ++cpu) {
      if (CPU_ISSET_S(cpu, bytes, sets.data()))
        cpus[cpu / 8] = static_cast<char>(cpus[cpu / 8] | 1 << cpu % 8);
    }
    return cpus.erase(cpus.find_last_not_of('\0') + 1);
  }
  return "";
}

}  // namespace

wire::AffinityHints find_affinity_hints(const std::string& nics) {
  wire::AffinityHints affinity_hints;
  affinity_hints.set_nics(nics);
  affinity_hints.set_gpu(cuda::Gpu::chosen_bus_id());
  affinity_hints.set_cpus(allowed_cpus());
  return affinity_hints;
}

}  // namespace farheap::client
