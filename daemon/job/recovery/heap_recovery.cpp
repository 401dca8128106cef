#include "daemon/job/recovery/heap_recovery.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kHeapsOfJob = 3;

void require_of_ledgers(bool condition) {
  if (condition) return;
  throw Failure(Code::job_failed,
                "the ranks remember their heaps differently, since a daemon was killed during an allocation; "
                "start the job again, and stop daemons with SIGTERM");
}

}  // namespace

void HeapRecovery::add(const wire::HeapReport& testimony) {
  const wire::AllocationTablePage& page = testimony.page();
  for (const wire::Extent& extent : page.allocations())
    ++holders_[{extent.heap(), extent.offset(), extent.bytes()}];
  require_of_ledgers(holders_.size() <= kHeapsOfJob * kMaxAllocations);
  if (page.decision() == 0) return;

  require_of_ledgers(is_team_of(Rank{testimony.rank()}, page.team(), job_size_));
  Account& account = accounts_[to_rank_set(page.team(), job_size_)];
  require_of_ledgers(accounts_.size() <= kHeapsOfJob * kMaxChunks);
  account.decisions[page.decision()].insert(testimony.rank());
  for (const wire::Chunk& chunk : page.chunks()) {
    const wire::Extent& extent = chunk.extent();
    account.chunks[{extent.heap(), extent.offset(), extent.bytes(), chunk.adopted()}].insert(
        testimony.rank());
  }
}

void HeapRecovery::restore(JobHeaps& heaps, const std::set<std::uint32_t>& departed) const {
  for (const auto& entry : accounts_) {
    const RankSet& team = entry.first;
    const Account& account = entry.second;
    const bool is_broken =
        std::ranges::any_of(team, [&](std::uint32_t rank) { return departed.contains(rank); });
    const auto are_all = [&](const Ranks& ranks) { return is_broken || ranks.size() == team.size(); };
    require_of_ledgers(are_all(account.decisions.begin()->second));
    for (const auto& [chunk, ranks] : account.chunks) {
      const auto [heap, offset, bytes, is_adopted] = chunk;
      require_of_ledgers(
          wire::Heap_IsValid(heap) && are_all(ranks) &&
          heaps.at(heap, offset).restore_chunk({offset, bytes}, heaps.pool_of(team), is_adopted));
    }
  }
  for (const auto& [allocation, holders] : holders_) {
    const auto [heap, offset, bytes] = allocation;
    require_of_ledgers(wire::Heap_IsValid(heap) &&
                       heaps.at(heap, offset).restore_allocation({offset, bytes}));
    heaps.restore_holders(heap, offset, holders);
  }
}

}  // namespace farheap::daemon
