// Rebuilds a job's heaps on its new coordinator from the ranks' allocation tables. The tables are checked
// against each other, for two reasons. They may have come from clients, and a daemon that was killed may have
// answered some ranks of a team but not the others.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "daemon/job/alloc/job_heaps.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

class HeapRecovery {
 public:
  explicit HeapRecovery(int job_size) : job_size_(job_size) {}

  /// Adds one page of one rank's table. Throws if no job can have what has been added.
  void add(const wire::HeapReport& report);
  /// Fills `heaps`, which must be empty. Throws if the tables disagree. A team that has lost a rank will
  /// never allocate again, so its ranks need not agree.
  void restore(JobHeaps& heaps, const std::set<std::uint32_t>& departed) const;

 private:
  using Ranks = std::set<std::uint32_t>;

  /// What the ranks of one team remember: for each decision and each chunk, the ranks that know of it.
  struct TeamAllocations {
    std::map<std::uint64_t, Ranks> decisions;
    // The key is the chunk's heap, offset and size, and whether it is adopted.
    std::map<std::tuple<wire::Heap, std::uint64_t, std::uint64_t, bool>, Ranks> chunks;
  };

  int job_size_;
  std::map<RankSet, TeamAllocations> teams_;
  // By heap and offset: how many of the ranks' allocations start there, less how many end there. Ranks that
  // have released different parts of one allocation report different extents for it.
  std::map<std::pair<wire::Heap, std::uint64_t>, std::int64_t> holder_changes_;
};

}  // namespace farheap::daemon
