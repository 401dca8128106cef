// What one rank knows of its job's heaps: its chunks, the allocations that it has not released, and the last
// decision of each set of ranks that has chunks. The rank and its daemon each keep a table. After a restart,
// the job's new coordinator rebuilds the heaps from the tables of all ranks.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "proto/attach.pb.h"

namespace farheap {

class AllocationTable {
 public:
  /// Keeps the request until it is answered. Noting the same request again changes nothing.
  void note_request(const wire::Allocate& request) { open_requests_[request.id()] = request; }
  /// Adds a chunk of the rank's own, which has come with the answer to its request with the id `allocation`.
  void note_chunk(std::uint64_t allocation, const wire::Chunk& chunk);
  /// Closes the request that this reply answers, and adds the allocation if there is one.
  void note_answer(const wire::Reply& answer);
  /// Removes an allocation or a part of one. What lies before and after a part stays, as allocations of their
  /// own. Returns false, and changes nothing, unless the rank `holds` the extent.
  bool note_release(const wire::Extent& released);
  /// Removes these chunks, and the teams that then have none.
  void note_retired(const wire::Retired& retired);

  /// Whether the extent consists of whole grains of one of the rank's allocations.
  bool holds(const wire::Extent& extent) const;
  /// The requests that have no answer yet, by their ids.
  const std::map<std::uint64_t, wire::Allocate>& open_requests() const { return open_requests_; }
  /// The offsets of the teams' workspaces in the host heap.
  const std::set<std::uint64_t>& workspaces() const { return workspaces_; }
  /// These two return how many there are.
  std::size_t allocations() const { return allocations_.size(); }
  std::size_t chunks() const;
  /// Returns the total length of its teams' lists of ranks.
  std::size_t team_entries() const;

  /// Returns the table, without its open requests, as at least one page. Each page fits in a packet.
  std::vector<wire::AllocationTablePage> pages() const;
  /// Adds a page of another table. Throws if this table then holds more than any rank's can.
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
