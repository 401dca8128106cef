// How a job's new home learns its heaps from the ranks' ledgers. Those have come from clients, so nothing in
// them is taken on trust; and a daemon that was killed may have answered some ranks of a team and not others.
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

  /// These two throw if the ledgers do not fit together.
  void add(const wire::HeapReport& report);
  /// Fills `heaps`, which are new. A team that has lost a rank will never allocate again, so its ranks need
  /// not agree.
  void restore(JobHeaps& heaps, const std::set<std::uint32_t>& departed) const;

 private:
  using Ranks = std::set<std::uint32_t>;

  /// What the ranks of one set remember.
  struct TeamAllocations {
    std::map<std::uint64_t, Ranks> decisions;
    std::map<std::tuple<wire::Heap, std::uint64_t, std::uint64_t, bool>, Ranks> chunks;  // the last: adopted
  };

  int job_size_;
  std::map<RankSet, TeamAllocations> teams_;
  std::map<std::tuple<wire::Heap, std::uint64_t, std::uint64_t>, std::size_t> holders_;  // of each allocation
};

}  // namespace farheap::daemon
