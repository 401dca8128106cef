#include "client/src/memory/live_allocations.hpp"

#include <algorithm>
#include <iterator>

#include "common/failure.hpp"
#include "proto/limits.hpp"

namespace farheap::client {

using impl::LiveList;

static_assert(kMaxRanks <= LiveList::kMostRanks);

namespace {

std::vector<int> in_rising_order(std::span<const int> ranks) {
  std::vector<int> sorted(ranks.begin(), ranks.end());
  std::ranges::sort(sorted);
  return sorted;
}

}  // namespace

// Every store to the list is a release, which pairs with an acquire in `impl::is_live`. So a search that sees
// any part of a change sees that the version has changed.

void LiveAllocations::write(std::uint64_t index, const LiveList::Allocation& allocation) const {
  LiveList::Allocation& place = list().allocations[index];
  impl::store_release(&place.begin, allocation.begin);
  impl::store_release(&place.end, allocation.end);
  impl::store_release(&place.team, allocation.team);
}

void LiveAllocations::advance_version() const { impl::store_release(&list().version, list().version + 1); }

void LiveAllocations::check_room(std::span<const int> ranks) const {
  const Ranks members = in_rising_order(ranks);
  const std::scoped_lock lock(mutex_);
  check_room_for(members);
}

void LiveAllocations::check_room_for(const Ranks& ranks) const {
  const bool has_slot = slot_of_.size() < LiveList::kMostTeams || slot_of_.contains(ranks);
  if (has_slot && list().count < LiveList::kMostAllocations) return;
  throw Failure(Code::exhausted, "the checking mode follows at most ", LiveList::kMostAllocations,
                " allocations of a rank, by ", LiveList::kMostTeams,
                " sets of ranks; release some, or unset FARHEAP_CHECK");
}

std::uint64_t LiveAllocations::take_slot(Ranks ranks) {
  if (const auto known = slot_of_.find(ranks); known != slot_of_.end()) return known->second;
  if (free_slots_.empty()) {
    free_slots_.push_back(slots_.size());
    slots_.emplace_back();
  }
  const std::uint64_t slot = free_slots_.back();
  free_slots_.pop_back();
  std::uint64_t* bits = list().teams[slot];
  for (const int rank : slots_[slot].ranks) bits[rank / 64] = 0;
  for (const int rank : ranks) bits[rank / 64] |= std::uint64_t{1} << rank % 64;
  slot_of_[ranks] = slot;
  slots_[slot].ranks = std::move(ranks);
  return slot;
}

void LiveAllocations::add(const void* pointer, std::uint64_t bytes, std::span<const int> ranks) {
  const auto begin = reinterpret_cast<std::uintptr_t>(pointer);
  Ranks members = in_rising_order(ranks);
  const std::scoped_lock lock(mutex_);
  check_room_for(members);
  released_.erase(released_.lower_bound(begin), released_.lower_bound(begin + bytes));
  const std::uint64_t slot = take_slot(std::move(members));
  ++slots_[slot].allocations;

  const std::uint64_t place = impl::count_up_to(list(), begin);
  advance_version();
  for (std::uint64_t i = list().count; i > place; --i) write(i, list().allocations[i - 1]);
  write(place, {begin, begin + bytes, slot});
  impl::store_release(&list().count, list().count + 1);
  advance_version();
}

void LiveAllocations::remove(const void* pointer) {
  const auto begin = reinterpret_cast<std::uintptr_t>(pointer);
  const std::scoped_lock lock(mutex_);
  const std::uint64_t next = impl::count_up_to(list(), begin);
  if (next == 0 || list().allocations[next - 1].begin != begin) return;
  released_[begin] = list().allocations[next - 1].end;
  const std::uint64_t slot = list().allocations[next - 1].team;
  --slots_[slot].allocations;
  if (slots_[slot].allocations == 0) {
    slot_of_.erase(slots_[slot].ranks);
    free_slots_.push_back(slot);
  }

  advance_version();
  for (std::uint64_t i = next; i < list().count; ++i) write(i - 1, list().allocations[i]);
  impl::store_release(&list().count, list().count - 1);
  advance_version();
}

std::string LiveAllocations::describe_bad_access(std::uint64_t address, std::uint64_t bytes, int rank) const {
  const auto describe = [](std::uint64_t begin, std::uint64_t end) {
    return cat("the allocation of ", end - begin, " bytes at ", hex(begin));
  };
  const std::scoped_lock lock(mutex_);
  const std::uint32_t before = impl::count_up_to(list(), address);
  const auto [begin, end, team] = before > 0 ? list().allocations[before - 1] : LiveList::Allocation{};
  if (address < end && bytes <= end - address)
    return cat("is in ", describe(begin, end), ", and rank ", rank,
               " is not in the team that made it; address one that is");
  if (address < end)
    return cat("runs ", bytes - (end - address), " bytes past the end of ", describe(begin, end),
               "; stay within it");
  if (const auto next = released_.upper_bound(address); next != released_.begin()) {
    const auto [released_begin, released_end] = *std::prev(next);
    if (address < released_end)
      return cat("is in ", describe(released_begin, released_end),
                 ", which has been released; release it later");
  }
  const bool is_close = before > 0 && address - end < kMaxAlignment;
  return cat(
      "is in no allocation",
      is_close ? cat(": it starts ", address - end, " bytes after the end of ", describe(begin, end)) : "",
      "; stay within one");
}

}  // namespace farheap::client
