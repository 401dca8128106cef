// A rank as the worker that serves it has it.
#pragma once

#include "daemon/proxy/deliver/rank_memory.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "daemon/proxy/stats/traffic.hpp"

namespace farheap::daemon {

struct LocalRank {
  RankMemory memory;
  Rails rails;
  std::shared_ptr<Traffic> traffic;

  /// `by_nic` is false if the daemon copies them.
  void count_gpu_bytes(const ResolvedAddress& place, std::uint64_t bytes, bool by_nic) const {
    if (!place.on_gpu) return;
    Counter64& counter = by_nic ? traffic->gpudirect_bytes : traffic->gpu_staged_bytes;
    counter += bytes;
  }
};

}  // namespace farheap::daemon
