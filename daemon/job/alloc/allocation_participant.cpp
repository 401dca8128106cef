#include "daemon/job/alloc/allocation_participant.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/memory/offers.hpp"
#include "proto/limits.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

/// Each release of a part of an allocation can add an entry to the rank's table, so this bounds its size.
constexpr std::size_t kMostPartsOfRank = 4 * kMaxAllocations;

std::uint64_t offset_of(const std::shared_ptr<Chunk>& chunk) { return chunk->offset(); }

/// Returns null if no chunk holds all of the extent.
std::shared_ptr<Chunk> chunk_holding(const HeapChunks& chunks, const wire::Extent& extent) {
  const auto after = std::ranges::upper_bound(chunks, extent.offset(), {}, offset_of);
  if (after == chunks.begin()) return nullptr;
  const std::shared_ptr<Chunk>& chunk = *std::prev(after);
  return chunk->holds(extent.offset(), extent.bytes()) ? chunk : nullptr;
}

bool has_room_for(const wire::Allocate& added, const std::map<std::uint64_t, wire::Allocate>& open) {
  std::size_t team_entries = added.team_size();
  for (const auto& [id, request] : open) team_entries += request.team_size();
  return open.size() < kMaxOpenAllocations && team_entries <= kMaxOpenTeamEntries;
}

/// The daemon keeps a request until it is answered. To bound that memory, the copy has a short error text and
/// none of the unknown fields that a packet has room for.
wire::Allocate trimmed(const wire::Allocate& request) {
  wire::Allocate copy;
  copy.set_heap(request.heap());
  copy.set_bytes(request.bytes());
  copy.set_alignment(request.alignment());
  *copy.mutable_team() = request.team();
  copy.set_adopts(request.adopts());
  copy.set_is_workspace(request.is_workspace());
  copy.set_is_internal(request.is_internal());
  copy.set_id(request.id());
  copy.set_workspace(request.workspace());
  copy.set_shortages(request.shortages());
  copy.set_settling_bytes(request.settling_bytes());
  copy.set_slab_bytes(request.slab_bytes());
  if (request.has_error()) {
    copy.mutable_error()->set_code(request.error().code());
    copy.mutable_error()->set_text(request.error().text().substr(0, kMaxReasonBytes));
  }
  return copy;
}

}  // namespace

std::optional<wire::Allocate> AllocationParticipant::record_request(Rank rank, const wire::Allocate& received,
                                                                    ReceivedFd& adopted) {
  wire::Allocate allocate = trimmed(received);
  RankState& state = job_.at(rank);
  const bool lacks_gpu = allocate.heap() == wire::GPU_HEAP && !state.gpu && !allocate.has_error();
  if (!wire::Heap_IsValid(allocate.heap()) || lacks_gpu) {
    throw Failure(Code::invalid_argument,
                  "an allocation must name the host heap, or the GPU heap once a GPU is bound");
  }
  if (!is_team_of(rank, allocate.team(), job_.size())) {
    throw Failure(Code::invalid_argument,
                  "a team must list ranks of the job in rising order, the caller among them");
  }

  // These two fail the job, because a refusal would leave the other ranks waiting.
  const std::map<std::uint64_t, wire::Allocate>& open = state.table.open_requests();
  if (open.contains(allocate.id())) {
    fail_(cat(job_.describe(rank), " repeated an allocation request that had no answer yet"),
          Cause::rank_error, {});
    return std::nullopt;
  }
  if (!has_room_for(allocate, open)) {
    fail_(cat(job_.describe(rank), " is in more than ", open.size(),
              " allocations at once; allocate on fewer threads"),
          Cause::rank_error, {});
    return std::nullopt;
  }

  try {
    if (allocate.adopts() && !allocate.has_error()) {
      auto offered = job_.node().host_setup.keep(std::make_unique<std::vector<Piece>>());
      add_offer(*offered, allocate.bytes(), adopted, job_.node().quotas, job_.uid());
      pending_[rank].adoptions[allocate.id()] = std::move(offered);
    }
  } catch (const Failure& failure) {
    *allocate.mutable_error() = to_wire_error(failure);
  }
  state.table.note_request(allocate);
  return allocate;
}

bool AllocationParticipant::record_releases(Rank rank, const wire::Released& released) {
  const AllocationTable& table = job_.at(rank).table;
  auto& releases = pending_[rank].releases;
  if (table.allocations() + releases.size() > kMostPartsOfRank) {
    fail_(cat(job_.describe(rank), " has cut its allocations into too many parts"), Cause::rank_error, {});
    return false;
  }
  for (const wire::Extent& extent : released.allocations()) {
    if (table.holds(extent)) releases[{extent.heap(), extent.offset()}] = extent.bytes();
  }
  return !released.precedes_allocate() || releases.size() >= kMaxReleasesPerRequest;
}

void AllocationParticipant::resend(Rank rank) {
  send_releases(rank);
  for (const auto& [id, allocate] : job_.at(rank).table.open_requests()) send_request(rank, allocate);
}

/// An allocation leaves the rank's table at the moment that a coordinator is told of its release. So either
/// this coordinator or the next counts the release, but never both.
void AllocationParticipant::send(Rank rank, const wire::Allocate* allocate) {
  RankState& state = job_.at(rank);
  auto& releases = pending_[rank].releases;
  while (allocate != nullptr || !releases.empty()) {
    wire::PeerMessage message = message_for(job_.id());
    wire::AllocRequest& request = *message.mutable_alloc_request();
    request.set_rank(index(rank));
    while (!releases.empty() && request.released_size() < static_cast<int>(kMaxReleasesPerRequest)) {
      const auto [start, bytes] = *releases.begin();
      releases.erase(releases.begin());
      wire::Extent extent;
      extent.set_heap(start.first);
      extent.set_offset(start.second);
      extent.set_bytes(bytes);
      if (state.table.note_release(extent)) *request.add_released() = std::move(extent);
    }
    if (allocate != nullptr && releases.empty()) {
      *request.mutable_allocate() = *allocate;
      allocate = nullptr;
    }
    job_.send_to_coordinator(std::move(message));
  }
}

void AllocationParticipant::prepare(const wire::Plan& plan) {
  if (plan.has_retire()) return retire(plan);
  Preparation& preparation = preparations_[plan.allocation()];
  preparation = {.heap = plan.heap()};
  preparation.outcome.set_allocation(plan.allocation());
  preparation.changes_workers = plan.has_grow() || (plan.heap() == wire::GPU_HEAP && plan.zero().bytes() > 0);
  for (const std::uint32_t rank : plan.team()) {
    if (job_.ranks().contains(Rank{rank})) preparation.ranks.push_back(Rank{rank});
  }
  preparation.unprepared = preparation.ranks.size();
  for (const Rank rank : preparation.ranks) prepare_rank(rank, plan, preparation);
}

/// The ranks that have these chunks need not be in an allocation, so the node does not wait for them to
/// unmap.
void AllocationParticipant::retire(const wire::Plan& plan) {
  std::set<std::uint64_t> offsets;
  for (const wire::Extent& chunk : plan.retire().chunks()) offsets.insert(chunk.offset());
  const auto is_retired = [&](const std::shared_ptr<Chunk>& chunk) {
    return offsets.contains(chunk->offset());
  };

  wire::Reply notice;
  *notice.mutable_retired() = plan.retire();
  std::vector<Rank> owners;
  for (auto& [rank, state] : job_.ranks()) {
    HeapChunks& chunks = state.heaps.at(plan.heap());
    for (const std::shared_ptr<Chunk>& chunk : chunks) {
      if (is_retired(chunk)) chunk->discard_with_last_use();
    }
    const std::size_t retired = std::erase_if(chunks, is_retired);
    if (retired == 0) continue;
    owners.push_back(rank);
    state.table.note_retired(plan.retire());
    if (state.is_present) job_.node().clients.send(state.client, notice);
  }
  wire::Outcome outcome;
  outcome.set_allocation(plan.allocation());
  publish_chunks(owners, plan.heap(), job_.unless_over([this, outcome] { report_prepared(outcome); }));
}

Task AllocationParticipant::work_for(Rank rank, const wire::Plan& plan, const Preparation& preparation,
                                     const std::shared_ptr<NewChunk>& made) {
  const RankState& state = job_.at(rank);
  if (plan.has_grow() && plan.adopts()) {
    const auto offered = pending_[rank].adoptions.extract(plan.allocation());
    return make_chunk_task(job_, state, plan.grow(), std::move(offered.mapped()->front().memory), true, made);
  }
  if (plan.has_grow()) {
    return [on_gpu = plan.heap() == wire::GPU_HEAP, bytes = plan.grow().bytes(),
            ranks = preparation.ranks.size(),
            make_chunk = make_chunk_task(job_, state, plan.grow(), {}, false, made)] {
      if (!on_gpu) check_fits_in_host(bytes, ranks);
      make_chunk();
    };
  }

  return plan.zero().bytes() > 0 ? zeroing_for(rank, plan, preparation.ranks) : Task();
}

/// Of the ranks that share a set-up thread, the first zeroes for all, so that the thread waits for a GPU
/// once.
Task AllocationParticipant::zeroing_for(Rank rank, const wire::Plan& plan, const std::vector<Rank>& ranks) {
  const auto thread_of = [&](Rank any) {
    return &setup_thread_for(job_, job_.at(any), plan.heap() == wire::GPU_HEAP);
  };
  HeapChunks chunks;
  for (const Rank other : ranks) {
    if (thread_of(other) != thread_of(rank)) continue;
    if (other < rank) return {};
    if (const auto chunk = chunk_holding(job_.at(other).heaps.at(plan.heap()), plan.zero()))
      chunks.push_back(chunk);
  }
  const bool pinned = std::ranges::any_of(ranks, [&](Rank other) { return job_.at(other).gpu != nullptr; });
  return [chunks, dirty = plan.zero(), pinned] {
    for (const std::shared_ptr<Chunk>& chunk : chunks)
      chunk->start_zeroing(dirty.offset(), dirty.bytes(), pinned);
    for (const std::shared_ptr<Chunk>& chunk : chunks) chunk->finish_zeroing();
  };
}

void AllocationParticipant::prepare_rank(Rank rank, const wire::Plan& plan, Preparation& preparation) {
  RankState& state = job_.at(rank);
  HeapChunks& chunks = state.heaps.at(plan.heap());
  const auto made = std::make_shared<NewChunk>();
  Task work = work_for(rank, plan, preparation, made);
  if (!work) return count_prepared(preparation);

  const auto on_done = [this, rank, made, &chunks, &preparation](const std::optional<Failure>& failure) {
    if (failure) {
      *preparation.outcome.mutable_error() =
          to_wire_error(Failure(failure->code(), job_.describe(rank), ": ", failure->what()));
    }
    if (made->chunk) {
      chunks.insert(std::ranges::upper_bound(chunks, made->chunk->offset(), {}, offset_of), made->chunk);
      preparation.proposed[rank] = std::move(*made);
    }
    count_prepared(preparation);
  };
  setup_thread_for(job_, state, plan.heap() == wire::GPU_HEAP)
      .submit(std::move(work), job_.unless_over(on_done));
}

/// A signal can arrive the moment that the allocation returns on any rank. So the workers must first learn of
/// a new chunk, and forget the counts that they remember of GPU memory that has been zeroed.
void AllocationParticipant::count_prepared(Preparation& preparation) {
  --preparation.unprepared;
  if (preparation.unprepared > 0) return;
  if (!preparation.changes_workers) return report_prepared(preparation.outcome);
  publish_chunks(preparation.ranks, preparation.heap,
                 job_.unless_over([this, outcome = preparation.outcome] { report_prepared(outcome); }));
}

void AllocationParticipant::report_prepared(const wire::Outcome& outcome) {
  wire::PeerMessage message = message_for(job_.id());
  *message.mutable_prepared() = outcome;
  job_.send_to_coordinator(std::move(message));
}

void AllocationParticipant::publish_chunks(const std::vector<Rank>& ranks, wire::Heap heap, Task then) {
  std::map<Rank, HeapChunks> heaps;
  for (const Rank rank : ranks) heaps[rank] = job_.at(rank).heaps.at(heap);
  const auto region = heap == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap;
  job_.on_every_worker(
      [heaps = std::move(heaps), region](ProxyJob& job, const Task& done) {
        for (const auto& [rank, chunks] : heaps) {
          if (job.serves(rank)) job.memory(rank).set_chunks(region, chunks);
        }
        done();
      },
      std::move(then));
}

bool AllocationParticipant::apply_outcome(const wire::Outcome& outcome) {
  wire::Reply reply;
  reply.set_allocation(outcome.allocation());
  reply.set_decision(outcome.decision());
  if (outcome.has_allocated()) *reply.mutable_allocated() = outcome.allocated();
  if (outcome.has_retry()) reply.set_retry(outcome.retry());
  if (outcome.has_error()) *reply.mutable_refused() = outcome.error();
  if (outcome.has_awaited()) reply.set_awaited(outcome.awaited());
  if (outcome.has_blame()) *reply.mutable_blame() = outcome.blame();

  // There is no preparation unless the coordinator had asked this node to provide memory.
  auto preparation = preparations_.extract(outcome.allocation());
  if (preparation && !outcome.has_allocated()) withdraw_proposed_chunks(preparation.mapped());
  for (const std::uint32_t number : outcome.team()) {
    const Rank rank{number};
    if (!job_.ranks().contains(rank)) continue;
    RankState& state = job_.at(rank);
    if (preparation && outcome.has_allocated()) send_proposed_chunks(rank, preparation.mapped());
    if (!outcome.has_awaited()) {
      pending_[rank].adoptions.erase(outcome.allocation());
      state.table.note_answer(reply);
    }
    job_.node().clients.send(state.client, reply);
  }
  return !preparation.empty();
}

void AllocationParticipant::withdraw_proposed_chunks(Preparation& preparation) {
  if (preparation.proposed.empty()) return;
  for (const auto& [rank, made] : preparation.proposed)
    std::erase(job_.at(rank).heaps.at(preparation.heap), made.chunk);
  preparation.proposed.clear();
  publish_chunks(preparation.ranks, preparation.heap, [] {});
}

void AllocationParticipant::send_proposed_chunks(Rank rank, const Preparation& preparation) {
  RankState& receiver = job_.at(rank);
  for (const auto& [other, made] : preparation.proposed) {
    const bool crosses_gpus = preparation.heap == wire::GPU_HEAP && other != rank;
    GpuPath path{.direct = !crosses_gpus, .native_atomics = !crosses_gpus};
    if (crosses_gpus && receiver.gpu_paths.contains(other)) path = receiver.gpu_paths.at(other);

    wire::Reply reply;
    wire::Chunk& chunk = *reply.mutable_chunk();
    chunk.set_rank(index(other));
    chunk.set_native_atomics(path.native_atomics);
    chunk.set_adopted(made.chunk->is_adopted());
    chunk.set_why_proxied(path.why_proxied);
    chunk.mutable_extent()->set_heap(preparation.heap);
    chunk.mutable_extent()->set_offset(made.chunk->offset());
    chunk.mutable_extent()->set_bytes(made.chunk->bytes());
    if (other == rank) receiver.table.note_chunk(preparation.outcome.allocation(), chunk);
    job_.node().clients.send(receiver.client, reply, path.direct ? made.file : nullptr);
  }
}

}  // namespace farheap::daemon
