// What a worker holds for each rank that it serves.
#pragma once

#include "daemon/proxy/deliver/rank_memory.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "daemon/proxy/stats/traffic.hpp"

namespace farheap::daemon {

/// The rank's memory, the NICs that it prefers, and its counts of traffic.
struct LocalRank {
  RankMemory memory;
  Rails rails;
  std::shared_ptr<Traffic> traffic;

  /// Counts the bytes if `place` is in GPU memory. `by_nic` is true for GPUDirect, and false if the daemon
  /// copies them.
  void count_gpu_bytes(const ResolvedAddress& place, std::uint64_t bytes, bool by_nic) const {
    if (!place.on_gpu) return;
    Counter64& counter = by_nic ? traffic->gpudirect_bytes : traffic->gpu_staged_bytes;
    counter += bytes;
  }
};

}  // namespace farheap::daemon
