// Maintains the list of live allocations that the checking mode consults, and explains why an access is not
// within one of them.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "common/mapping.hpp"
#include "farheap/impl/rma/checking.hpp"

namespace farheap::client {

/// Any thread may use it, and readers of `list` need no lock.
class LiveAllocations {
 public:
  impl::LiveList& list() const { return *reinterpret_cast<impl::LiveList*>(memory_.data()); }

  /// Throws unless the list has room for one more allocation of these ranks.
  void check_room(std::span<const int> ranks) const;
  /// Adds an allocation that `ranks` have made. It throws if the list has no room.
  void add(const void* pointer, std::uint64_t bytes, std::span<const int> ranks);
  /// Removes the allocation that starts at `pointer`, if there is one.
  void remove(const void* pointer);

  /// Returns text that completes "the destination (8 bytes at 0x1000) ...", and says what to do.
  std::string describe_bad_access(std::uint64_t address, std::uint64_t bytes, int rank) const;

 private:
  using Ranks = std::vector<int>;  // in rising order

  /// One of the list's `teams`.
  struct Slot {
    Ranks ranks;
    std::uint64_t allocations = 0;
  };

  void check_room_for(const Ranks& ranks) const;
  std::uint64_t take_slot(Ranks ranks);
  void write(std::uint64_t index, const impl::LiveList::Allocation& allocation) const;
  void advance_version() const;

  Mapping memory_ = Mapping::anonymous(sizeof(impl::LiveList));
  mutable std::mutex mutex_;
  std::vector<Slot> slots_;
  std::map<Ranks, std::uint64_t> slot_of_;  // for those that have allocations
  std::vector<std::uint64_t> free_slots_;
  std::map<std::uint64_t, std::uint64_t> released_;  // begin to end, until the space is used again
};

}  // namespace farheap::client
