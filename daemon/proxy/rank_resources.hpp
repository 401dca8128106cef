// What the control plane hands to a worker so that the worker can serve a rank.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/memory/shared_ring.hpp"
#include "daemon/proxy/deliver/local_rank.hpp"

namespace farheap::daemon {

/// A rank as a job lists it when the job is added to a worker. It has no memory and no ring yet.
struct RankDesc {
  Rank rank;
  Rails rails;
  std::shared_ptr<Traffic> traffic;
};

/// The argument of `Worker::install_rank`. Every part is optional: one that is null or empty leaves what the
/// worker already has for the rank.
struct RankResources {
  /// A rank keeps the first queue that it is given.
  std::shared_ptr<GpuQueue> gpu_queue;
  std::optional<Rails> rails;
  /// These replace the chunks of a heap, and are sorted by offset.
  std::vector<std::shared_ptr<Chunk>> host_heap;
  std::vector<std::shared_ptr<Chunk>> gpu_heap;
  /// These are added to the rank's registered regions.
  RankMemory::Regions regions;
  /// Regions in host memory that other ranks of the worker have too.
  std::shared_ptr<const RankMemory::Regions> shared_regions;
  /// Writes to the rank are refused once this word is set. A host ring brings its own status word.
  std::shared_ptr<const std::uint64_t> status;
  /// Each ring may be installed only once.
  std::shared_ptr<SharedRing> host_ring;
  std::shared_ptr<SharedRing> gpu_ring;
  /// Others may write to a rank that has left, whatever its status word holds.
  bool has_left = false;
};

}  // namespace farheap::daemon
