// What a daemon holds for one rank of its node.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/attach/clients.hpp"
#include "daemon/memory/gpus.hpp"
#include "daemon/network/rank_placement.hpp"
#include "daemon/proxy/rank_resources.hpp"
#include "proto/allocation_table.hpp"

namespace farheap::daemon {

/// The chunks of one heap of one rank, sorted by offset.
using HeapChunks = std::vector<std::shared_ptr<Chunk>>;

/// Returns the size of all the chunks together.
inline std::uint64_t total_bytes(const HeapChunks& heap) {
  std::uint64_t bytes = 0;
  for (const std::shared_ptr<Chunk>& chunk : heap) bytes += chunk->bytes();
  return bytes;
}

/// It lasts until the whole job is over, so that other ranks can use the memory of a rank that has left.
struct RankState {
  ClientId client;
  RankPlacement placement;
  std::shared_ptr<Traffic> traffic;
  bool is_present = true;     ///< False once the rank has left the job.
  QuotaReservation overhead;  ///< Pays for the bookkeeping of a rank that has reattached.
  std::shared_ptr<SharedRing> host_ring;
  std::shared_ptr<SharedRing> gpu_ring;
  std::shared_ptr<GpuQueue> gpu;                ///< Null until the rank has bound a GPU.
  std::map<Rank, GpuPath> gpu_paths;            ///< To the other ranks of the node that have a GPU.
  std::map<Rank, std::string> failed_mappings;  ///< Why the rank could not use some of those paths.
  std::set<Rank> mapped_before;                 ///< Whose GPU heaps it has mapped under an earlier daemon.
  std::array<HeapChunks, 2> heaps;              ///< Indexed by `wire::Heap`.
  AllocationTable table;
  std::map<impl::Region, std::shared_ptr<Registered>> regions;  ///< The memory that the rank has registered.
  std::uint32_t last_region = 0;                                ///< The id of the latest registration.
};

}  // namespace farheap::daemon
