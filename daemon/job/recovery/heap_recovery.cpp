#include "daemon/job/recovery/heap_recovery.hpp"

#include <algorithm>
#include <iterator>

#include "common/failure.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// A job has a host heap and two halves of a GPU heap.
constexpr std::size_t kHeapsOfJob = 3;

void require_consistent(bool condition) {
  if (condition) return;
  throw Failure(Code::job_failed,
                "the ranks remember their heaps differently, since a daemon was killed during an allocation; "
                "start the job again, and stop daemons with SIGTERM");
}

}  // namespace

void HeapRecovery::add(const wire::HeapReport& report) {
  const wire::AllocationTablePage& page = report.page();
  for (const wire::Extent& extent : page.allocations()) {
    const std::uint64_t end = extent.offset() + extent.bytes();
    require_consistent(end > extent.offset());
    ++holder_changes_[{extent.heap(), extent.offset()}];
    --holder_changes_[{extent.heap(), end}];
  }
  require_consistent(holder_changes_.size() <= 2 * kHeapsOfJob * kMaxAllocations);
  if (page.decision() == 0) return;

  require_consistent(is_team_of(Rank{report.rank()}, page.team(), job_size_));
  TeamAllocations& reported = teams_[to_rank_set(page.team(), job_size_)];
  require_consistent(teams_.size() <= kHeapsOfJob * kMaxChunks);
  reported.decisions[page.decision()].insert(report.rank());
  for (const wire::Chunk& chunk : page.chunks()) {
    const wire::Extent& extent = chunk.extent();
    reported.chunks[{extent.heap(), extent.offset(), extent.bytes(), chunk.adopted()}].insert(report.rank());
  }
}

void HeapRecovery::restore(JobHeaps& heaps, const std::set<std::uint32_t>& departed) const {
  for (const auto& entry : teams_) {
    const RankSet& team = entry.first;
    const TeamAllocations& reported = entry.second;
    const bool is_broken =
        std::ranges::any_of(team, [&](std::uint32_t rank) { return departed.contains(rank); });
    const auto are_all = [&](const Ranks& ranks) { return is_broken || ranks.size() == team.size(); };
    require_consistent(are_all(reported.decisions.begin()->second));
    for (const auto& [chunk, ranks] : reported.chunks) {
      const auto [heap, offset, bytes, is_adopted] = chunk;
      require_consistent(wire::Heap_IsValid(heap) && are_all(ranks) &&
                         heaps.at(heap).restore_chunk({offset, bytes}, heaps.pool_of(team), is_adopted));
    }
  }
  std::int64_t holders = 0;
  for (auto change = holder_changes_.begin(); change != holder_changes_.end(); ++change) {
    holders += change->second;
    if (holders == 0) continue;
    const auto [heap, offset] = change->first;
    const std::uint64_t bytes = std::next(change)->first.second - offset;  // whatever has started also ends
    require_consistent(wire::Heap_IsValid(heap) && heaps.at(heap).restore_allocation({offset, bytes}));
    heaps.restore_holders(heap, offset, static_cast<std::size_t>(holders));
  }
}

}  // namespace farheap::daemon
