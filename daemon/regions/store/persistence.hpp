// Has the published regions outlive the daemon, and gives them to the next.
//
// The keeper holds them. A service manager ends a keeper that the daemon has started itself along with the
// daemon, so in that case systemd's descriptor store gets a copy, as far as it has room.
#pragma once

#include "daemon/context/node_context.hpp"
#include "daemon/keeper/keeper_link.hpp"
#include "daemon/regions/store/descriptor_store.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

class RegionPersistence {
 public:
  struct Listener {
    /// For each region of the daemon before that has not expired.
    std::function<void(const wire::RegionRecord&, const Offers&)> on_region;
    /// Once, after the last of them.
    Task on_restored;
  };

  RegionPersistence(const NodeContext& node, KeeperMode mode, Listener listener);

  /// It may call the listener at once.
  void restore() { keeper_.restore(); }
  /// Replaces what has the same owner and id. `done` is called from the loop, and has no failure if the
  /// region would now outlive a crash.
  void put(const wire::RegionRecord& record, const Offers& memory, Done done = {});
  /// `done` is called from the loop, and has no failure if no later daemon can get the region.
  void drop(const wire::RegionRecord& record, Done done = {});
  /// Logs what goes.
  void drop_all();
  void tick();

  /// Call it as soon as the daemon has been told to stop.
  void prepare_to_stop();
  /// Whether the daemon can end without a loss that waiting would prevent.
  bool is_flushed() { return keeper_.is_flushed() || !may_reconnect_; }
  /// Logs what becomes of the regions when the daemon ends now.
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
