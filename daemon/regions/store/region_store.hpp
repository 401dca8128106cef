// The life cycle of this node's regions that belong to no job: named regions, exports and endpoints.
//
// The daemon never allocates a region's memory. It is offered by the region's maker, by a client that
// restores the region after a restart, or by the keeper. All three take the same path and pass the same
// checks.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/regions/directory/directory_client.hpp"
#include "daemon/regions/directory/region_index.hpp"
#include "daemon/regions/store/persistence.hpp"
#include "daemon/regions/store/region_mapper.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Owns the regions, and keeps the directory and the keeper up to date with them. It runs on the event loop.
class RegionStore {
 public:
  /// Is called with a copy of a region that has just left the store, and with the reason.
  using OnEnd = std::function<void(const StoredRegion&, const Failure&)>;

  /// Starts to restore the published regions of the previous daemon.
  RegionStore(const NodeContext& node, DirectoryClient& directory_client, KeeperMode keeper, OnEnd on_end);

  /// Calls `then` once all regions of the previous daemon are in the store, which may be at once.
  void when_restored(Task then);
  /// Adds a region, and starts to claim its name and map its memory. It throws for an invalid request or an
  /// exceeded quota, and `StoredRegion::when_ready` reports any later failure. `maker` is empty for a region
  /// from the keeper.
  StoredRegion& add(const wire::AddRegion& request, Offers offers, std::optional<ClientId> maker);
  /// Gives the region to the keeper, and marks it as published once it would survive a crash. After a failure
  /// the region is unchanged. A `time_to_live` of 0 means that it never expires.
  void publish(const StoredRegion& region, Duration time_to_live, Done then);
  /// Takes a region out of the store and the directory, but not out of the keeper. `then` is called once the
  /// name is free, or the directory has failed to answer.
  void end(const RegionKey& key, const Failure& why, DirectoryClient::OnReply then = {});
  /// Ends a published region permanently. `then` is called once neither a keeper nor a client can bring it
  /// back. `how` follows the region's name in messages.
  void remove(const RegionKey& key, std::string_view how, Done then = {});
  /// Handles a region whose name the directory has given to another. A published region gets a new name, and
  /// any other region ends.
  void displace(const RegionKey& key);
  /// Drops the published regions because the daemon is stopping permanently. It returns whether that frees
  /// any name.
  bool drop_published();
  /// Removes the regions that have expired, and maintains the connection to the keeper.
  void tick();

  RegionIndex<StoredRegion>& regions() { return regions_; }
  RegionPersistence& persistence() { return persistence_; }
  bool is_restored() const { return is_restored_; }

 private:
  void restore(const wire::RegionRecord& record, const Offers& memory);
  void finish_restoring();
  void finish_adding(StoredRegion& region, const std::optional<Failure>& failure);

  const NodeContext& node_;
  DirectoryClient& directory_client_;
  OnEnd on_end_;
  RegionIndex<StoredRegion> regions_;
  RegionMapper mapper_;
  std::set<std::pair<std::uint64_t, RegionKey>> expiries_;
  bool is_restored_ = false;
  std::vector<Task> restore_waiters_;
  RegionPersistence persistence_;
};

}  // namespace farheap::daemon
