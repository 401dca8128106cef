// What one rank knows of its job's heaps: its chunks, the allocations that it has not released, and the last
// decision of each set of ranks that has chunks. The rank and its daemon each keep one, and the ledgers of
// all ranks are what a new home rebuilds the heaps from.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "proto/attach.pb.h"

namespace farheap {

class AllocationTable {
 public:
  /// Noting the same vote again changes nothing.
  void note_request(const wire::Allocate& request) { open_requests_[request.id()] = request; }
  /// A chunk of the rank's own, which comes with the answer to its vote in `allocation`.
  void note_chunk(std::uint64_t allocation, const wire::Chunk& chunk);
  void note_answer(const wire::Reply& answer);
  /// Returns false unless the rank had that allocation.
  bool note_release(const wire::Extent& allocation);
  void note_retired(const wire::Retired& retired);

  bool holds(const wire::Extent& allocation) const { return allocations_.contains(start_of(allocation)); }
  /// Those that have no answer yet, by their ids.
  const std::map<std::uint64_t, wire::Allocate>& open_requests() const { return open_requests_; }
  /// Their offsets in the host heap.
  const std::set<std::uint64_t>& workspaces() const { return workspaces_; }
  std::size_t allocations() const { return allocations_.size(); }
  std::size_t chunks() const;
  /// The ranks in the lists of all its teams.
  std::size_t team_entries() const;

  /// Each fits in a packet.
  std::vector<wire::AllocationTablePage> pages() const;
  /// Throws if the ledger then holds more than any can.
  void add(const wire::AllocationTablePage& page);

 private:
  using Start = std::pair<wire::Heap, std::uint64_t>;
  using Team = std::vector<std::uint32_t>;

  struct TeamAllocations {
    std::uint64_t decision = 0;
    std::map<Start, wire::Chunk> chunks;
  };

  static Start start_of(const wire::Extent& extent) { return {extent.heap(), extent.offset()}; }
  static Team team_of(const wire::Allocate& request) {
    return {request.team().begin(), request.team().end()};
  }

  std::map<std::uint64_t, wire::Allocate> open_requests_;
  std::map<Team, TeamAllocations> teams_;
  std::map<Start, std::uint64_t> allocations_;  // with their sizes
  std::set<std::uint64_t> workspaces_;
};

}  // namespace farheap
