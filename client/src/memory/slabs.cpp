#include "client/src/memory/slabs.hpp"

#include <algorithm>
#include <bit>

#include "proto/limits.hpp"

namespace farheap::client {
namespace {

std::uint64_t carved_bytes(const wire::Allocate& request) {
  return round_up(std::max<std::uint64_t>(request.bytes(), 1), kAllocationGrain);
}

/// The first class ends at 4 KiB, and each further one at 16 times the size.
int size_class_of(const wire::Allocate& request) {
  int size_class = 0;
  for (std::uint64_t most = 4 * kKiB; most < request.bytes(); most *= 16) ++size_class;
  return size_class;
}

wire::Extent extent_between(wire::Heap heap, std::uint64_t offset, std::uint64_t end) {
  wire::Extent extent;
  extent.set_heap(heap);
  extent.set_offset(offset);
  extent.set_bytes(end - offset);
  return extent;
}

}  // namespace

bool Slab::serves(const wire::Allocate& request) {
  constexpr std::uint64_t kLargestPart = kMostBytes / 4;
  return !request.adopts() && request.bytes() <= kLargestPart && std::has_single_bit(request.alignment()) &&
         request.alignment() <= kLargestPart;
}

bool Slab::has_room_for(const wire::Allocate& request) const {
  return round_up(next, request.alignment()) + carved_bytes(request) <= end;
}

/// Slabs grow with the team's demand, until the daemon's time is small when shared among their allocations.
std::uint64_t Slab::next_size(const wire::Allocate& request) const {
  constexpr std::uint64_t kLeastBytes = 64 * kKiB;
  constexpr std::uint64_t kEnoughParts = 64;
  const std::uint64_t bytes = carved_bytes(request);
  const std::uint64_t enough = std::clamp(kEnoughParts * bytes, kMiB, kMostBytes);
  return std::max(bytes, std::clamp(2 * demand, kLeastBytes, enough));
}

void Slab::refill(const wire::Extent& extent, std::uint64_t new_answer) {
  next = extent.offset();
  end = extent.offset() + extent.bytes();
  answer = new_answer;
}

Slab Slabs::take(const void* workspace, const wire::Allocate& request) {
  const int size_class = size_class_of(request);
  const auto entry = kept_.extract({workspace, request.heap(), size_class});
  return entry ? entry.mapped().slab : Slab{request.heap(), size_class};
}

void Slabs::keep(const void* workspace, const Slab& slab) {
  kept_[{workspace, slab.heap, slab.size_class}] = {slab};
}

wire::Extent Slabs::carve(Slab& slab, const wire::Allocate& request) {
  const std::uint64_t start = round_up(slab.next, request.alignment());
  const std::uint64_t end = start + carved_bytes(request);
  add_unused(slab.heap, slab.next, start);
  slab.demand += end - slab.next;
  slab.next = end;
  return extent_between(slab.heap, start, end);
}

void Slabs::give_up(const Slab& slab) { add_unused(slab.heap, slab.next, slab.end); }

void Slabs::give_up_all() {
  for (const auto& [key, kept] : kept_) give_up(kept.slab);
  kept_.clear();
}

void Slabs::give_up_idle() {
  for (auto entry = kept_.begin(); entry != kept_.end();) {
    if (entry->second.is_idle) {
      give_up(entry->second.slab);
      entry = kept_.erase(entry);
    } else {
      entry->second.is_idle = true;
      ++entry;
    }
  }
}

void Slabs::add_unused(wire::Heap heap, std::uint64_t offset, std::uint64_t end) {
  if (offset < end) unused_.push_back(extent_between(heap, offset, end));
}

}  // namespace farheap::client
