// What all sessions of one endpoint share on the worker: the doorbell and the exports.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/proxy/endpoint_doorbell.hpp"
#include "daemon/regions/session/session_end.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Makes every export of an endpoint usable as local memory in every session of that endpoint, whichever came
/// first.
class EndpointSessions {
 public:
  EndpointSessions(const NodeContext& node, RegionIndex<StoredRegion>& regions)
      : node_(node), regions_(regions) {}

  /// Adds an end whose job the worker has. If the end uses exports, it gets those in GPU memory at once, and
  /// those in host memory through `resources`, which the caller must install.
  void add_end(SessionEndId id, const SessionEnd& end, RankResources& resources);
  void remove_end(SessionEndId id) { ends_.erase(id); }
  /// Returns the ids of the endpoint's ends, as a copy that closing them does not change.
  std::vector<SessionEndId> end_ids() const;
  std::size_t end_count() const { return ends_.size(); }

  /// Has the worker add a ready export to all ends that use exports.
  void add_export(const StoredRegion& region);
  /// Has the worker drop an export once the commands that are under way have completed. It ignores any other
  /// region.
  void remove_export(const StoredRegion& region);
  std::size_t export_count() const { return exports_.size(); }

  /// Returns the doorbell. The first call creates it and gives it to the worker.
  const std::shared_ptr<EndpointDoorbell>& doorbell();
  /// Takes the doorbell from the worker, if there is one. Call it last.
  void remove_doorbell();

 private:
  void install_gpu_export(SessionEndId id, const StoredRegion& region);

  const NodeContext& node_;
  RegionIndex<StoredRegion>& regions_;
  std::map<SessionEndId, bool> ends_;  // with whether each uses exports
  std::set<RegionKey> exports_;
  std::shared_ptr<EndpointDoorbell> doorbell_;
  /// All sessions share this one table, which only the worker touches. An export in GPU memory is added to
  /// each session instead, because a session must keep it for as long as its own copies run.
  std::shared_ptr<RankMemory::Regions> host_exports_ = std::make_shared<RankMemory::Regions>();
};

}  // namespace farheap::daemon
