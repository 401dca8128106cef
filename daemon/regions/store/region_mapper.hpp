// Maps the memory of a stored region into the daemon, and registers it with the NICs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/context/node_context.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Does the slow part on a set-up thread. All regions on one GPU share one `GpuQueue`, and so one order for
/// atomics. Otherwise two sessions could update the same word without atomicity.
class RegionMapper {
 public:
  /// Is called on the event loop when a region has been mapped, or with the reason why it could not be.
  using OnMapped = std::function<void(StoredRegion&, const std::optional<Failure>&)>;

  RegionMapper(const NodeContext& node, RegionIndex<StoredRegion>& regions, OnMapped on_mapped)
      : node_(node), regions_(regions), on_mapped_(std::move(on_mapped)) {}

  /// Opens the region's GPU if it has one, maps `memory`, and sets the region's `gpu_queue`, `rails`,
  /// `memory` and `counter`. If the region leaves the store meanwhile, `on_mapped` is not called.
  void map(StoredRegion& region, const wire::Register& memory);

 private:
  void map_on_setup_thread(StoredRegion& region, const wire::Register& memory);

  const NodeContext& node_;
  RegionIndex<StoredRegion>& regions_;
  OnMapped on_mapped_;
  std::map<std::string, std::weak_ptr<GpuQueue>> gpu_queues_;  // by UUID
};

}  // namespace farheap::daemon
