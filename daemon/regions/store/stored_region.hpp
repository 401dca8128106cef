// The daemon's state for one named region, export or endpoint of this node.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "daemon/context/node_context.hpp"
#include "daemon/memory/registered.hpp"
#include "daemon/regions/directory/region_index.hpp"

namespace farheap::daemon {

/// The pieces of memory that a client has offered for one region.
using Offers = std::shared_ptr<std::vector<Piece>>;

/// Holds a region's quota. It is destroyed when the last of the region's memory has been unmapped, which can
/// be after the region has left the store.
struct RegionLifetime {
  ~RegionLifetime() {
    if (on_end) on_end();
  }

  QuotaReservation reservation;
  QuotaReservation gpu_reservation;
  Task on_end;  ///< It may be called on any thread.
};

/// A region is in the store from the request that adds it, and is ready once it has its name and is mapped.
struct StoredRegion {
  wire::RegionRecord record;
  /// The region ends when this client disconnects. A named region has no maker once it is published.
  std::optional<ClientId> maker;
  impl::Region local_region{};  ///< an export's number in its endpoint's own sessions
  Rails rails;
  Offers offers;  ///< Once it is ready, only a named region keeps its one descriptor.
  std::shared_ptr<RegionLifetime> lifetime;

  // These three are set by the time that the region is ready.
  std::shared_ptr<GpuQueue> gpu_queue;
  std::shared_ptr<Registered> memory;
  std::shared_ptr<Chunk> counter;

  std::set<std::pair<ClientId, std::uint64_t>>
      refs;  ///< each client that refers to it, with the client's number
  bool is_ready = false;
  std::vector<Done> waiting;

  bool is(wire::RegionRecord::Kind kind) const { return record.kind() == kind; }
  /// Returns the descriptor of a named region's memory, to be passed to a client.
  Attachment descriptor() const { return {offers, &offers->front().memory}; }
  /// Calls `then` once the region is ready, which may be at once. It passes a failure if the region ends
  /// first.
  void when_ready(Done then) {
    if (is_ready) return then(std::nullopt);
    waiting.push_back(std::move(then));
  }
};

/// Returns a callback that calls `step` with the region and with its own arguments. The callback does nothing
/// if the region has left `regions` by then, even if another region has come under the same key.
template <class Step>
auto while_stored(RegionIndex<StoredRegion>& regions, const StoredRegion& region, Step step) {
  return [&regions, key = key_of(region.record), lifetime = std::weak_ptr(region.lifetime),
          step](auto&&... arguments) {
    StoredRegion* current = regions.find(key);
    if (current != nullptr && current->lifetime == lifetime.lock())
      step(*current, std::forward<decltype(arguments)>(arguments)...);
  };
}

}  // namespace farheap::daemon
