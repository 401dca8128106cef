// Makes published regions outlive the daemon, and restores them in the next daemon.
//
// The keeper holds the regions. But if the daemon has started its keeper itself, a service manager ends both
// together. In that case systemd's descriptor store gets a copy of as many regions as it has room for.
#pragma once

#include "daemon/context/node_context.hpp"
#include "daemon/keeper/keeper_link.hpp"
#include "daemon/regions/store/descriptor_store.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Presents the keeper and systemd's descriptor store as one place that holds regions.
class RegionPersistence {
 public:
  struct Listener {
    /// Is called for each region of the previous daemon that has not expired.
    std::function<void(const wire::RegionRecord&, const Offers&)> on_region;
    /// Is called once, after the last of those regions.
    Task on_restored;
  };

  RegionPersistence(const NodeContext& node, KeeperMode mode, Listener listener);

  /// Starts to fetch the regions of the previous daemon. It may call the listener before it returns.
  void restore() { keeper_.restore(); }
  /// Stores a region, and replaces any that has the same key. `done` is called from the event loop, without a
  /// failure if the region would survive a crash.
  void put(const wire::RegionRecord& record, const Offers& memory, Done done = {});
  /// Drops a region. `done` is called from the event loop, without a failure if no later daemon can get the
  /// region.
  void drop(const wire::RegionRecord& record, Done done = {});
  /// Drops all regions because the daemon is stopping permanently, and logs which they are.
  void drop_all();
  /// Times out changes, and replaces a keeper that has ended.
  void tick();

  /// Decides whether a keeper that ends may still be replaced. Call it as soon as the daemon has been told to
  /// stop.
  void prepare_to_stop();
  /// Returns whether the daemon can exit without losing a region that waiting would save.
  bool is_flushed() { return keeper_.is_flushed() || !may_reconnect_; }
  /// Logs what will happen to the regions. Call it just before the daemon exits.
  void report_hand_over();

 private:
  void take_kept(const wire::KeptRegion& region, const Offers& memory);
  void take_stored();

  const NodeContext& node_;
  Listener listener_;
  DescriptorStore store_;
  KeeperLink keeper_;
  bool may_reconnect_ = true;
};

}  // namespace farheap::daemon
