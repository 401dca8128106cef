// The slabs from which a rank carves its teams' small allocations.
//
// A slab is one zeroed allocation of the daemon's, and all ranks of its team carve it alike, from front to
// back. A rank releases each part of it separately, so an allocation holds only its own bytes, and only the
// daemon ever reuses space.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "common/units.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

/// What is left of a slab. A team has one, which may be empty, for each heap and class of sizes. The classes
/// keep a small allocation that lives long from dividing the space of much larger ones.
struct Slab {
  static constexpr std::uint64_t kMostBytes = 64 * kMiB;

  /// Whether the request is valid, and of the kind and size that slabs are for.
  static bool serves(const wire::Allocate& request);

  bool has_room_for(const wire::Allocate& request) const;
  /// Returns the size of the slab to ask for if this one has no room for the request.
  std::uint64_t next_size(const wire::Allocate& request) const;
  /// Replaces what is left with a new answer of the daemon's.
  void refill(const wire::Extent& extent, std::uint64_t new_answer);

  wire::Heap heap;
  int size_class;
  std::uint64_t next = 0;    ///< the offset of the first byte that is left
  std::uint64_t end = 0;     ///< the offset after the last
  std::uint64_t demand = 0;  ///< the bytes carved from this slab and those that it has replaced
  std::uint64_t answer = 0;  ///< as in `Allocation`
};

/// Only one thread at a time may use it. A team is known by the address of its workspace.
class Slabs {
 public:
  /// Removes and returns the team's slab for the request, so that no other thread gives it up during a
  /// ballot. Pass it to `keep` or `give_up` afterwards.
  Slab take(const void* workspace, const wire::Allocate& request);
  void keep(const void* workspace, const Slab& slab);
  /// Takes the request's extent from the slab, which must have room. What aligning skips becomes unused.
  wire::Extent carve(Slab& slab, const wire::Allocate& request);

  /// These make what is left of slabs unused. A rank may do that without telling the others.
  void give_up(const Slab& slab);
  void give_up_all();
  /// Gives up the slabs that no allocation has taken since the last call.
  void give_up_idle();

  /// Removes and returns the extents that no allocation has had or will have. They can be released at once.
  std::vector<wire::Extent> take_unused() { return std::exchange(unused_, {}); }

 private:
  struct Kept {
    Slab slab;
    bool is_idle = false;
  };

  void add_unused(wire::Heap heap, std::uint64_t offset, std::uint64_t end);

  std::map<std::tuple<const void*, wire::Heap, int>, Kept> kept_;  // by workspace, heap and class
  std::vector<wire::Extent> unused_;
};

}  // namespace farheap::client
