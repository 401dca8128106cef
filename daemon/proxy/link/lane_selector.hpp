// Chooses the lane for each frame of an outbound channel, and falls back to other NICs when the preferred
// ones fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

/// The lanes by which one rank reaches one station.
class LaneSelector {
 public:
  /// `rails` may change between calls of `replan`.
  LaneSelector(Lanes& lanes, const Rails& rails, std::uint32_t worker_index);

  void replan();
  /// The lane for the next frame: the first that is open, or with `stripes` each in turn. It is null while
  /// none is, and this throws if that lasts.
  Lane* pick(bool stripes);
  /// Whether several connections share long transfers.
  bool is_striped() const;

 private:
  /// Adds the best `count` lanes from `rail` that are not yet in either list.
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
