// The checking mode, in which an operation must lie within one live allocation. Kernels compile this in, so
// any change to it needs a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/rma/waiting.hpp"

namespace farheap::impl {

/// A rank's live allocations. It is in host memory, so that the library can change it while kernels run.
struct LiveList {
  static constexpr std::uint32_t kMostAllocations = 1U << 17;
  static constexpr std::uint32_t kMostTeams = 1024;  ///< different sets of ranks
  static constexpr std::uint32_t kMostRanks = 16384;

  struct Allocation {
    std::uint64_t begin;  ///< an address in the rank's own heap
    std::uint64_t end;
    std::uint64_t team;  ///< an index into `teams`
  };

  /// The first access of a kernel that failed the check. The record is complete once `bytes` is not 0.
  struct BadAccess {
    std::uint64_t is_claimed;
    std::uint64_t address;
    std::uint64_t bytes;
    std::uint64_t rank;
  } bad_access;

  std::uint64_t version;  ///< A sequence lock, which is odd while the list changes.
  std::uint64_t count;
  Allocation allocations[kMostAllocations];          ///< in rising order
  std::uint64_t teams[kMostTeams][kMostRanks / 64];  ///< a bit for each rank
};

// The acquires in these two pair with the releases in `LiveAllocations`.

/// Returns how many allocations begin at or before `address`.
FARHEAP_INLINE std::uint32_t count_up_to(const LiveList& list, std::uint64_t address) {
  std::uint32_t low = 0;
  for (auto high = static_cast<std::uint32_t>(load_acquire(&list.count)); low < high;) {
    const std::uint32_t middle = (low + high) / 2;
    if (load_acquire(&list.allocations[middle].begin) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Whether one allocation holds all the bytes, and `rank` is in the team that made it. A search that overlaps
/// a change of the list can miss, and is then repeated.
FARHEAP_INLINE bool is_live(const LiveList& list, std::uint64_t address, std::uint64_t bytes, unsigned rank) {
  for (;;) {
    const auto version = static_cast<std::uint32_t>(load_acquire(&list.version));
    if (const std::uint32_t before = count_up_to(list, address); before > 0) {
      const LiveList::Allocation& last = list.allocations[before - 1];
      const std::uint64_t end = load_acquire(&last.end);
      if (address < end && bytes <= end - address &&
          (load_acquire(&list.teams[load_acquire(&last.team)][rank / 64]) >> rank % 64 & 1U) != 0) {
        return true;
      }
    }
    if (version % 2 == 0 && version == static_cast<std::uint32_t>(load_acquire(&list.version))) return false;
  }
}

/// Whether this caller's operations must call `check_bounds`. Those of host threads need not, because the
/// library checks their arguments first, and can return an error without failing the job.
template <class Caller>
FARHEAP_INLINE bool is_checking(const JobContext& context) {
  return Caller::kOnGpu && context.live != nullptr;
}

/// Fails the job and returns false if `pointer` is in a heap, but the bytes at the same address on `rank` are
/// not in a live allocation. It leaves to the operation the mistakes that are detected without the checking
/// mode.
template <class Caller>
FARHEAP_OUTLINE bool check_bounds(const JobContext& context, const void* pointer, std::uint64_t bytes,
                                  int rank) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const auto target = static_cast<std::uint32_t>(rank);
  if (bytes == 0 || !is_rank(context, rank) || locate(context, pointer, 1).region == Region::none ||
      is_live(*context.live, address, bytes, target))
    return true;
  LiveList::BadAccess& bad_access = context.live->bad_access;
  if (!claim(&bad_access.is_claimed)) return false;  // the thread that was first fails the job
  store_relaxed(&bad_access.address, address);
  store_relaxed(&bad_access.rank, target);
  store_release(&bad_access.bytes, bytes);  // pairs with the acquire in `JobState::with_details`
  return fail(context, {Fault::Kind::bad_address, target, Fault::kNotLive});
}

}  // namespace farheap::impl
