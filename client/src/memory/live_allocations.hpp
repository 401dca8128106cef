// Keeps the list that the checking mode consults, and says what is wrong with bytes that are not in it.
// Any thread may use it.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "common/mapping.hpp"
#include "farheap/impl/rma/checking.hpp"

namespace farheap::client {

class LiveAllocations {
 public:
  impl::LiveList& list() const { return *reinterpret_cast<impl::LiveList*>(memory_.data()); }

  /// These two throw unless there is room for one more allocation of these ranks.
  void check_room(std::span<const int> ranks) const;
  void add(const void* pointer, std::uint64_t bytes, std::span<const int> ranks);
  /// Does nothing unless an allocation starts at `pointer`.
  void remove(const void* pointer);

  /// Completes "the destination (8 bytes at 0x1000) ...", and says what to do.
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
