// Chooses the lane for each frame of an outbound channel, and falls back to other NICs when the preferred
// ones fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

/// Holds the lanes by which one rank reaches one worker.
class LaneSelector {
 public:
  /// `rails` outlives the selector. Call `replan` after changing it.
  LaneSelector(Lanes& lanes, const Rails& rails, std::uint32_t worker_index);

  /// Chooses a lane for each preferred rail, and forgets the fallbacks.
  void replan();
  /// Returns the lane for the next frame. That is the first open lane, or with `stripes` each open lane in
  /// turn. Returns null while no lane is open, and throws if that lasts for more than `Link::kSilentTicks` +
  /// 2 ticks.
  Lane* pick(bool stripes);
  /// Whether several connections share long transfers.
  bool is_striped() const;

 private:
  /// Adds the best `count` lanes from `rail` to `list`, except those that are already preferred.
  void add_lanes(std::vector<Lane*>& list, Rail rail, std::size_t count);
  Lane* find_fallback();

  Lanes& lanes_;
  const Rails& rails_;
  std::uint32_t worker_index_;
  std::vector<Lane*> preferred_;
  std::vector<Lane*> fallbacks_;
  std::size_t next_stripe_ = 0;
  std::optional<std::uint64_t> no_path_since_;  // in ticks
};

}  // namespace farheap::daemon
