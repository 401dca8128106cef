// The regions of this node that belong to no job, from their making to their end.
//
// A region's memory is always offered: by its maker, by a client that held it through a restart, or by
// what has kept it for this daemon. So all three take one path and the same checks.
#pragma once

#include "daemon/regions/directory/directory_client.hpp"
#include "daemon/regions/directory/region_index.hpp"
#include "daemon/regions/store/persistence.hpp"

namespace farheap::daemon {

/// Lives until the last of a region's memory is unmapped.
struct RegionLifetime {
  ~RegionLifetime() {
    if (on_end) on_end();
  }

  QuotaReservation reservation;
  QuotaReservation gpu_reservation;
  Task on_end;  ///< called on any thread
};

struct StoredRegion {
  wire::RegionRecord record;
  /// The client with which it ends. A named region has none once it is published.
  std::optional<ClientId> maker;
  impl::Region local_region{};
  Rails rails;
  Offers offers;  ///< a named region keeps its one descriptor
  std::shared_ptr<RegionLifetime> lifetime;

  // These are set once it is ready.
  std::shared_ptr<GpuQueue> gpu_queue;
  std::shared_ptr<Registered> memory;
  std::shared_ptr<Chunk> counter;

  std::set<std::pair<ClientId, std::uint64_t>> refs;
  bool is_ready = false;
  std::vector<Done> waiting;

  bool is(wire::RegionRecord::Kind kind) const { return record.kind() == kind; }
  Attachment descriptor() const { return {offers, &offers->front().memory}; }
};

class RegionStore {
 public:
  using OnEnd = std::function<void(const StoredRegion&, const Failure&)>;

  /// Begins to take back the published regions of the daemon before.
  RegionStore(const NodeContext& node, DirectoryClient& directory_client, KeeperMode keeper, OnEnd on_end);

  /// `then` is called once all those regions are here, which may be at once.
  void when_restored(Task then);
  /// Throws for a bad request. Anything later is for `when_ready`. `maker` is empty for a restored region.
  StoredRegion& add(const wire::AddRegion& request, Offers offers, std::optional<ClientId> maker);
  /// `then` hears of a failure if the region has ended instead. It may be called at once.
  static void when_ready(StoredRegion& region, Done then);
  /// Publishes the region once it would outlive a crash. After a failure it is as it was.
  void publish(const StoredRegion& region, Duration time_to_live, Done then);
  /// `then` is called once all nodes can find the region as it is now.
  void list(const StoredRegion& region, DirectoryClient::OnReply then) {
    directory_client_.list(region.record, std::move(then));
  }
  /// `then` is called once the name is free.
  void end(const RegionKey& key, const Failure& why, DirectoryClient::OnReply then = {});
  /// As `end`, and for good: `then` is called once nothing can bring it back.
  void remove(const RegionKey& key, std::string_view how, Done then = {});
  /// The directory has given the region's name to something else. A published region gets a new name, and
  /// anything else ends.
  void displace(const RegionKey& key);
  /// Throws if a named region that a client hands back has been removed or has expired.
  static void check_not_removed(const wire::RegionRecord& record, const std::vector<Piece>& offers);
  /// The daemon is stopping for good. Returns whether that frees any name.
  bool drop_published();

  RegionIndex<StoredRegion>& regions() { return regions_; }
  RegionPersistence& persistence() { return persistence_; }
  bool is_restored() const { return is_restored_; }
  void tick();

 private:
  void restore(const wire::RegionRecord& record, const Offers& memory);
  void finish_restoring();
  void check(const wire::AddRegion& request, const std::vector<Piece>& offers) const;
  void open_gpu_queue(const RegionKey& key, const wire::Register& memory);
  void map(StoredRegion& region, const wire::Register& memory);
  /// Wraps a step so that it is skipped if the region has ended, even if another has come under its key.
  template <class Step>
  auto while_stored(const StoredRegion& region, Step step);

  const NodeContext& node_;
  DirectoryClient& directory_client_;
  OnEnd on_end_;
  RegionIndex<StoredRegion> regions_;
  std::map<std::string, std::weak_ptr<GpuQueue>> gpu_queues_;  // by UUID
  std::set<std::pair<std::uint64_t, RegionKey>> expiries_;
  bool is_restored_ = false;
  std::vector<Task> restore_waiters_;
  RegionPersistence persistence_;
};

}  // namespace farheap::daemon
