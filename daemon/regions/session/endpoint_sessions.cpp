#include "daemon/regions/session/endpoint_sessions.hpp"

#include <utility>

namespace farheap::daemon {

void EndpointSessions::add_end(SessionEndId id, const SessionEnd& end, RankResources& resources) {
  ends_.emplace(id, end.uses_exports());
  if (!end.uses_exports()) return;
  resources.shared_regions = host_exports_;
  for (const RegionKey& key : exports_) {
    const StoredRegion& region = *regions_.find(key);
    if (region.gpu_queue) install_gpu_export(id, region);
  }
}

std::vector<SessionEndId> EndpointSessions::end_ids() const {
  std::vector<SessionEndId> ids;
  ids.reserve(ends_.size());
  for (const auto& [id, uses_exports] : ends_) ids.push_back(id);
  return ids;
}

void EndpointSessions::add_export(const StoredRegion& region) {
  exports_.insert(key_of(region.record));
  if (!region.gpu_queue) {
    node_.session_worker.after_changes([exports = host_exports_, number = region.local_region,
                                        memory = region.memory] { (*exports)[number] = memory; });
    return;
  }
  for (const auto& [id, uses_exports] : ends_) {
    if (uses_exports) install_gpu_export(id, region);
  }
}

void EndpointSessions::install_gpu_export(SessionEndId id, const StoredRegion& region) {
  node_.session_worker.install_rank(
      id.first, id.second,
      {.gpu_queue = region.gpu_queue, .regions = {{region.local_region, region.memory}}});
}

void EndpointSessions::remove_export(const StoredRegion& region) {
  if (exports_.erase(key_of(region.record)) == 0) return;
  const impl::Region number = region.local_region;
  if (!region.gpu_queue) {
    // A parked session has no command under way, so only the others must keep the memory.
    node_.session_worker.change_awake_jobs(doorbell_, [exports = host_exports_, number](ProxyJob& job) {
      job.keep_until_drained(*exports, number);
    });
    node_.session_worker.after_changes([exports = host_exports_, number] { exports->erase(number); });
    return;
  }
  for (const auto& [id, uses_exports] : ends_) {
    if (!uses_exports) continue;
    node_.session_worker.change_job(id.first, [rank = id.second, number](ProxyJob& job) {
      job.when_drained([&memory = job.memory(rank), number] { memory.remove_region(number); });
    });
  }
}

const std::shared_ptr<EndpointDoorbell>& EndpointSessions::doorbell() {
  if (!doorbell_) {
    auto created = node_.host_setup.keep(std::make_unique<EndpointDoorbell>());
    node_.session_worker.add_doorbell(created);
    doorbell_ = std::move(created);
  }
  return doorbell_;
}

void EndpointSessions::remove_doorbell() {
  if (doorbell_) node_.session_worker.remove_doorbell(*doorbell_);
}

}  // namespace farheap::daemon
