#include "daemon/job/alloc/allocation_coordinator.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "proto/limits.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

/// An allocation waits for released memory only if that is at least one part in this many of its size.
constexpr std::uint64_t kLeastShareWorthAWait = 8;
constexpr Duration kTimeToUnmap = std::chrono::seconds(2);
/// After a shortage, a slab would fail again, or take what another allocation is waiting for.
constexpr Duration kTimeWithoutSlabs = std::chrono::seconds(10);
constexpr std::uint64_t kTicksBetweenReminders = 5;

wire::Extent to_extent(wire::Heap heap, Range range) {
  wire::Extent extent;
  extent.set_heap(heap);
  extent.set_offset(range.offset);
  extent.set_bytes(range.bytes);
  return extent;
}

wire::Outcome refusal_for(const Failure& failure) {
  wire::Outcome outcome;
  *outcome.mutable_error() = to_wire_error(failure);
  return outcome;
}

wire::Outcome retry_with(std::uint32_t shortages) {
  wire::Outcome outcome;
  outcome.set_retry(shortages);
  return outcome;
}

}  // namespace

std::uint32_t AllocationCoordinator::Allocation::shortages() const {
  std::uint32_t most = 0;
  for (const auto& [rank, request] : requests) most = std::max(most, request.allocate().shortages());
  return most;
}

void AllocationCoordinator::add_request(const wire::AllocRequest& request) {
  for (const wire::Extent& extent : request.released()) heaps_.count_release(extent);
  if (!request.released().empty()) refuse_impossible();
  if (!request.has_allocate() || is_paused_) return;

  const Id id = request.allocate().id();
  const RankSet team = to_rank_set(request.allocate().team(), roster_.ranks_size());
  Allocation& allocation = allocations_.try_emplace(id, Allocation{team}).first->second;
  if (allocation.team != team || allocation.phase != Allocation::Phase::collecting)
    throw Failure(Code::invalid_argument, "rank ", request.rank(),
                  " has taken part in another team's allocation");
  allocation.requests[request.rank()] = request;
  if (const std::optional<Failure> obstacle = find_obstacle(allocation))
    return decide(id, refusal_for(*obstacle));
  if (allocation.requests.size() < team.size()) return;
  allocation.phase = Allocation::Phase::queued;
  queues_[team].push_back(id);
  advance(team);
}

/// Returns why the allocation will never have all its requests, if that is so.
std::optional<Failure> AllocationCoordinator::find_obstacle(const Allocation& allocation) const {
  RankSet left;
  std::ranges::set_intersection(departed_, allocation.team, std::back_inserter(left));
  if (!left.empty()) {
    return Failure(Code::disagreement, "allocation needs every rank of the team, but ", describe_ranks(left),
                   " left the job");
  }
  const wire::Allocate& allocate = allocation.first_request();
  if (!allocate.is_workspace() && heaps_.is_partly_released(wire::HOST_HEAP, allocate.workspace())) {
    return Failure(Code::disagreement,
                   "allocation needs every rank of the team, but a rank has released the ",
                   "team; keep it on every rank until the last allocation has returned");
  }
  return std::nullopt;
}

void AllocationCoordinator::refuse_impossible() {
  if (is_paused_) return;
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const auto& [id, allocation] = *next;
    ++next;  // `decide` erases the entry.
    if (allocation.phase != Allocation::Phase::collecting) continue;
    if (const std::optional<Failure> obstacle = find_obstacle(allocation)) decide(id, refusal_for(*obstacle));
  }
}

void AllocationCoordinator::tick() {
  for (auto& [id, allocation] : allocations_) {
    if (allocation.phase != Allocation::Phase::collecting) continue;
    const bool is_due = allocation.ticks % kTicksBetweenReminders == 1;
    ++allocation.ticks;
    if (!is_due) continue;
    RankSet awaited;
    for (const std::uint32_t rank : allocation.team) {
      if (!allocation.requests.contains(rank)) awaited.push_back(rank);
    }
    wire::Outcome reminder;
    reminder.set_awaited(describe_ranks(awaited));
    // If several ranks are awaited, any one of them may have arrived by the time that the reminder is used.
    if (awaited.size() == 1) reminder.mutable_blame()->set_rank(awaited.front());
    send_to_requesters(id, allocation, std::move(reminder));
  }
}

bool AllocationCoordinator::is_idle() const {
  return std::ranges::none_of(
      allocations_, [](const auto& entry) { return entry.second.phase == Allocation::Phase::preparing; });
}

void AllocationCoordinator::check_requests(const Allocation& allocation) const {
  if (const std::optional<Failure> obstacle = find_obstacle(allocation)) throw Failure(*obstacle);
  std::map<std::tuple<wire::Heap, std::uint64_t, std::uint64_t, bool>, RankSet> groups;
  for (const auto& [rank, request] : allocation.requests) {
    const wire::Allocate& allocate = request.allocate();
    if (allocate.has_error()) {
      const Failure failure = to_failure(allocate.error());
      throw Failure(failure.code(), "rank ", rank, ": ", failure.what());
    }
    groups[{allocate.heap(), allocate.bytes(), allocate.alignment(), allocate.adopts()}].push_back(rank);
  }
  if (groups.size() > 1) {
    std::string values;
    for (const auto& [value, ranks] : groups) {
      const auto [heap, bytes, alignment, adopts] = value;
      values += cat(describe_ranks(ranks), adopts ? " offered " : " asked for ", bytes, " bytes of ",
                    heap == wire::GPU_HEAP ? "GPU" : "host", " memory aligned to ", alignment, "; ");
    }
    throw Failure(Code::disagreement, "ranks disagree: ", values, "every rank must make the same call");
  }
  const std::uint64_t alignment = allocation.first_request().alignment();
  if (!std::has_single_bit(alignment) || alignment > kMaxAlignment) {
    throw Failure(Code::invalid_argument, "the alignment is ", alignment,
                  " and must be a power of two up to ", kMaxAlignment);
  }
}

void AllocationCoordinator::advance(const RankSet& team) {
  while (!is_paused_ && queues_.contains(team)) {
    const Id id = queues_.at(team).front();
    Allocation& allocation = allocations_.at(id);
    if (allocation.phase == Allocation::Phase::preparing) return;
    try {
      plan(id, allocation);
    } catch (const Failure& failure) {
      decide(id, outcome_of(allocation, failure));
    }
  }
}

void AllocationCoordinator::plan(Id id, Allocation& allocation) {
  check_requests(allocation);
  const wire::Allocate& allocate = allocation.first_request();
  const bool is_short = allocation.shortages() > 0;
  if (is_short) {
    grants_slabs_from_ = Clock::now() + kTimeWithoutSlabs;
    const HeapMap::Retired retired = heaps_.at(allocate.heap()).retire_empty();
    if (!retired.chunks.empty()) return plan_retirement(id, allocation, retired);
  }

  HeapMap::Growth growth = is_short ? HeapMap::Growth::exact : HeapMap::Growth::geometric;
  if (allocate.is_internal()) growth = HeapMap::Growth::apart;
  if (allocate.adopts()) growth = HeapMap::Growth::adopted;
  HeapMap& heap = heaps_.at(allocate.heap());
  const HeapMap::Pool pool = heaps_.pool_of(allocation.team);
  std::uint64_t bytes = std::max<std::uint64_t>(allocate.bytes(), 1);
  if (allocate.slab_bytes() > bytes && !allocate.adopts() && Clock::now() >= grants_slabs_from_)
    bytes = heap.choose_slab_size(bytes, allocate.slab_bytes(), allocate.alignment(), pool);
  HeapMap::Placement placement = heap.allocate(bytes, allocate.alignment(), pool, growth);
  if (!placement.retired.chunks.empty()) {
    // The new chunk may only fit once the old ones are gone from every process, so the ranks ask again.
    heap.undo(placement);
    return plan_retirement(id, allocation, placement.retired);
  }

  wire::PeerMessage message = message_for(job_);
  wire::Plan& plan = *message.mutable_prepare();
  plan.set_allocation(id);
  plan.set_heap(allocate.heap());
  plan.set_adopts(allocate.adopts());
  plan.mutable_team()->Add(allocation.team.begin(), allocation.team.end());
  if (placement.chunk) {
    *plan.mutable_grow() = to_extent(allocate.heap(), *placement.chunk);
  } else {
    *plan.mutable_zero() = to_extent(allocate.heap(), placement.dirty);
  }
  allocation.placement = std::move(placement);
  allocation.phase = Allocation::Phase::preparing;
  allocation.unprepared = send_to_nodes_of(allocation.team, message);
}

void AllocationCoordinator::plan_retirement(Id id, Allocation& allocation, const HeapMap::Retired& retired) {
  const wire::Heap heap = allocation.first_request().heap();
  wire::PeerMessage message = message_for(job_);
  wire::Plan& plan = *message.mutable_prepare();
  plan.set_allocation(id);
  plan.set_heap(heap);
  if (Clock::now() - retired_at_ >= kTimeToUnmap) retired_bytes_ = 0;
  retired_at_ = Clock::now();
  for (const Range chunk : retired.chunks) {
    *plan.mutable_retire()->add_chunks() = to_extent(heap, chunk);
    retired_bytes_ += chunk.bytes;
  }
  std::set<std::uint32_t> ranks(allocation.team.begin(), allocation.team.end());
  for (const HeapMap::Pool pool : retired.pools) {
    ranks.insert(heaps_.ranks_of(pool).begin(), heaps_.ranks_of(pool).end());
    heaps_.forget_if_unused(pool);
  }
  allocation.phase = Allocation::Phase::preparing;
  allocation.unprepared = send_to_nodes_of(ranks, message);
}

void AllocationCoordinator::count_prepared(const wire::Outcome& outcome) {
  const Id id = outcome.allocation();
  const auto entry = allocations_.find(id);
  if (entry == allocations_.end() || entry->second.phase != Allocation::Phase::preparing) return;
  Allocation& allocation = entry->second;
  if (outcome.has_error() && !allocation.failure) allocation.failure = to_failure(outcome.error());
  --allocation.unprepared;
  if (allocation.unprepared > 0) return;

  const RankSet team = allocation.team;
  const wire::Heap heap = allocation.first_request().heap();
  if (!allocation.placement) {
    decide(id, retry_with(allocation.shortages()));
  } else if (allocation.failure) {
    heaps_.at(heap).undo(*allocation.placement);
    decide(id, outcome_of(allocation, *allocation.failure));
  } else {
    wire::Outcome success;
    *success.mutable_allocated() = to_extent(heap, allocation.placement->allocation);
    decide(id, std::move(success));
  }
  advance(team);
}

bool AllocationCoordinator::is_worth_retrying(const Allocation& allocation) const {
  const std::uint64_t wanted = allocation.first_request().bytes();
  if (allocation.shortages() >= kMostShortages || wanted > roster_.max_heap()) return false;
  // The second attempt gives up empty chunks first, and asks for no spare room.
  if (allocation.shortages() == 0) return true;

  std::uint64_t returning = heaps_.partly_released_bytes();
  if (Clock::now() - retired_at_ < kTimeToUnmap) returning += retired_bytes_;
  for (const auto& [rank, request] : allocation.requests)
    returning += std::min(request.allocate().settling_bytes(), kMaxHeapBytes);
  if (returning > 0 && returning >= wanted / kLeastShareWorthAWait) return true;
  // Chunks may have become empty since the plan was made.
  return heaps_.at(allocation.first_request().heap()).has_empty_chunks();
}

wire::Outcome AllocationCoordinator::outcome_of(const Allocation& allocation, const Failure& failure) const {
  if (failure.code() == Code::exhausted && is_worth_retrying(allocation))
    return retry_with(allocation.shortages() + 1);
  return refusal_for(failure);
}

void AllocationCoordinator::decide(Id id, wire::Outcome outcome) {
  const auto entry = allocations_.extract(id);
  const Allocation& allocation = entry.mapped();
  if (allocation.phase != Allocation::Phase::collecting) {
    const auto queue = queues_.find(allocation.team);
    queue->second.pop_front();
    if (queue->second.empty()) queues_.erase(queue);
    heaps_.forget_if_unused(heaps_.pool_of(allocation.team));
    if (!outcome.has_retry()) outcome.set_decision(++last_decision_);
  }
  send_to_requesters(id, allocation, std::move(outcome));
}

void AllocationCoordinator::send_to_requesters(Id id, const Allocation& allocation, wire::Outcome outcome) {
  outcome.set_allocation(id);
  for (const auto& [rank, request] : allocation.requests) outcome.add_team(rank);
  wire::PeerMessage message = message_for(job_);
  *message.mutable_decided() = std::move(outcome);
  send_to_nodes_of(message.decided().team(), message);
}

template <class Ranks>
std::size_t AllocationCoordinator::send_to_nodes_of(const Ranks& ranks, const wire::PeerMessage& message) {
  std::set<std::uint32_t> nodes;
  for (const std::uint32_t rank : ranks) {
    const wire::Roster::RankEntry& entry = roster_.ranks(static_cast<int>(rank));
    if (!entry.is_lost()) nodes.insert(entry.node());
  }
  for (const std::uint32_t node : nodes)
    message_sender_.send(roster_.nodes(static_cast<int>(node)).address(), message);
  return nodes.size();
}

}  // namespace farheap::daemon
