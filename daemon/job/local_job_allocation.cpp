// A node's part in collective allocations: passes votes and releases to the home, carries out its plans, and
// answers the ranks. cluster/allocation_coordinator.hpp has the other half.
#include <algorithm>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/local_job.hpp"
#include "daemon/memory/offers.hpp"
#include "proto/limits.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

std::uint64_t offset_of(const std::shared_ptr<Chunk>& chunk) { return chunk->offset(); }

bool has_room_for(const wire::Allocate& added, const std::map<std::uint64_t, wire::Allocate>& votes) {
  std::size_t team_entries = added.team_size();
  for (const auto& [id, vote] : votes) team_entries += vote.team_size();
  return votes.size() < kMaxOpenAllocations && team_entries <= kMaxOpenTeamEntries;
}

/// The daemon keeps a vote, so the copy has a short text and none of the unknown fields that a packet has
/// room for.
wire::Allocate trimmed(const wire::Allocate& vote) {
  wire::Allocate copy;
  copy.set_heap(vote.heap());
  copy.set_bytes(vote.bytes());
  copy.set_alignment(vote.alignment());
  *copy.mutable_team() = vote.team();
  copy.set_adopts(vote.adopts());
  copy.set_is_workspace(vote.is_workspace());
  copy.set_id(vote.id());
  copy.set_workspace(vote.workspace());
  copy.set_shortages(vote.shortages());
  copy.set_settling_bytes(vote.settling_bytes());
  if (vote.has_error()) {
    copy.mutable_error()->set_code(vote.error().code());
    copy.mutable_error()->set_text(vote.error().text().substr(0, kMaxReasonBytes));
  }
  return copy;
}

}  // namespace

/// While the job is paused the vote is only noted, and `go_on` sends it.
void LocalJob::vote(Rank rank, wire::Allocate allocate, ReceivedFd& adopted) {
  allocate = trimmed(allocate);
  RankState& state = ranks_.at(rank);
  const bool lacks_gpu = allocate.heap() == wire::GPU_HEAP && !state.gpu && !allocate.has_error();
  if (!wire::Heap_IsValid(allocate.heap()) || lacks_gpu) {
    throw Failure(Code::invalid_argument,
                  "an allocation must name the host heap, or the GPU heap once a GPU is bound");
  }
  if (!is_team_of(rank, allocate.team(), roster_.ranks_size())) {
    throw Failure(Code::invalid_argument,
                  "a team must list ranks of the job in rising order, the caller among them");
  }
  if (state.table.open_requests().contains(allocate.id()))
    return fail(cat(describe(rank), " voted again before its last vote was answered"), Cause::rank_error);
  if (!has_room_for(allocate,
                    state.table.open_requests())) {  // a refusal would leave the other ranks waiting
    return fail(cat(describe(rank), " is in more than ", state.table.open_requests().size(),
                    " allocations at once; allocate on fewer threads"),
                Cause::rank_error);
  }

  try {
    if (allocate.adopts() && !allocate.has_error()) {
      std::shared_ptr<Pieces> offered = node_.host_setup.keep(std::make_unique<Pieces>());
      add_offer(*offered, allocate.bytes(), adopted, node_.quotas, uid());
      state.adoptions[allocate.id()] = std::move(offered);
    }
  } catch (const Failure& failure) {
    *allocate.mutable_error() = to_wire_error(failure);
  }
  state.table.note_request(allocate);
  if (phase_ == Phase::running) send_vote(rank, &allocate);
}

void LocalJob::note_releases(Rank rank, const wire::Released& released) {
  RankState& state = ranks_.at(rank);
  for (const wire::Extent& extent : released.allocations()) {
    if (state.table.holds(extent)) state.unreported.emplace(extent.heap(), extent.offset());
  }
  const bool can_wait = released.precedes_allocate() && state.unreported.size() < kMaxReleasesPerRequest;
  if (phase_ == Phase::running && !can_wait) send_vote(rank, nullptr);
}

/// A release leaves the ledger just when a home is told of it. So this home or the next counts it, not both.
void LocalJob::send_vote(Rank rank, const wire::Allocate* allocate) {
  RankState& state = ranks_.at(rank);
  while (allocate != nullptr || !state.unreported.empty()) {
    wire::PeerMessage message = message_for(id_);
    wire::AllocRequest& vote = *message.mutable_alloc_request();
    vote.set_rank(index(rank));
    while (!state.unreported.empty() && vote.released_size() < static_cast<int>(kMaxReleasesPerRequest)) {
      const auto [heap, offset] = state.unreported.extract(state.unreported.begin()).value();
      wire::Extent& extent = *vote.add_released();
      extent.set_heap(heap);
      extent.set_offset(offset);
      state.table.note_release(extent);
    }
    if (allocate != nullptr && state.unreported.empty()) {
      *vote.mutable_allocate() = *allocate;
      allocate = nullptr;
    }
    if (state.gpu) {
      vote.mutable_gpu()->set_ordinal(state.links.ordinal);
      vote.mutable_gpu()->set_maps(state.links.maps);
      vote.mutable_gpu()->set_native_atomics(state.links.native_atomics);
    }
    send_to_coordinator(std::move(message));
  }
}

void LocalJob::prepare(const wire::Plan& plan) {
  if (plan.has_retire()) return retire(plan);
  Preparation& preparation = preparations_[plan.allocation()] = {.heap = plan.heap()};
  preparation.outcome.set_allocation(plan.allocation());
  preparation.changes_workers = plan.has_grow() || (plan.heap() == wire::GPU_HEAP && plan.zero().bytes() > 0);
  for (const std::uint32_t rank : plan.team()) {
    if (ranks_.contains(Rank{rank})) preparation.ranks.push_back(Rank{rank});
  }
  preparation.unprepared = preparation.ranks.size();
  for (const Rank rank : preparation.ranks) prepare_rank(rank, plan, preparation);
}

/// The ranks that have these chunks need not be allocating, so the node does not wait for them to unmap.
void LocalJob::retire(const wire::Plan& plan) {
  std::set<std::uint64_t> offsets;
  for (const wire::Extent& chunk : plan.retire().chunks()) offsets.insert(chunk.offset());
  const auto is_retired = [&](const std::shared_ptr<Chunk>& chunk) {
    return offsets.contains(chunk->offset());
  };

  wire::Reply event;
  *event.mutable_retired() = plan.retire();
  std::vector<Rank> owners;
  for (auto& [rank, state] : ranks_) {
    Chunks& chunks = state.heaps.at(plan.heap());
    for (const std::shared_ptr<Chunk>& chunk : chunks) {
      if (is_retired(chunk)) chunk->discard_with_last_use();
    }
    if (std::erase_if(chunks, is_retired) == 0) continue;
    owners.push_back(rank);
    state.table.note_retired(plan.retire());
    if (state.present) node_.clients.send(state.client, event);
  }
  wire::Outcome outcome;
  outcome.set_allocation(plan.allocation());
  publish_chunks(owners, plan.heap(), unless_over([this, outcome] { report_prepared(outcome); }));
}

SetupThread& LocalJob::thread_for(const RankState& state, bool on_gpu) const {
  return on_gpu ? state.gpu->gpu->thread : node_.host_setup;
}

/// The charge is made on that thread too, after it has destroyed what was given up before.
Task LocalJob::chunk_maker(const RankState& state, const wire::Extent& extent, Descriptor file,
                           bool is_adopted, const std::shared_ptr<NewChunk>& made) const {
  const bool on_gpu = extent.heap() == wire::GPU_HEAP;
  const Amounts amounts{.gpu_memory = on_gpu && !is_adopted ? extent.bytes() : 0,
                        .pinned_memory = on_gpu ? 0 : extent.bytes(),
                        .regions = 1};
  return [=, &thread = thread_for(state, on_gpu), &quotas = node_.quotas, uid = uid(),
          gpu = on_gpu ? state.gpu->gpu : nullptr, registration_plan = exposure_of(state),
          file = std::make_shared<Descriptor>(std::move(file))] {
    QuotaReservation reservation = quotas.reserve(uid, amounts, gpu ? gpu->uuid : "");
    auto chunk =
        std::make_unique<Chunk>(extent.offset(), extent.bytes(), gpu, registration_plan, std::move(*file));
    made->file = thread.keep(std::make_unique<Descriptor>(chunk->take_descriptor()));
    made->chunk = thread.keep(std::move(chunk), std::move(reservation));
  };
}

void LocalJob::prepare_rank(Rank rank, const wire::Plan& plan, Preparation& preparation) {
  RankState& state = ranks_.at(rank);
  Chunks& chunks = state.heaps.at(plan.heap());
  const bool on_gpu = plan.heap() == wire::GPU_HEAP;
  const auto made = std::make_shared<NewChunk>();

  Task work;
  if (plan.has_grow() && plan.adopts()) {
    const auto offered = state.adoptions.extract(plan.allocation());
    work = chunk_maker(state, plan.grow(), std::move(offered.mapped()->front().memory), true, made);
  } else if (plan.has_grow()) {
    work = [on_gpu, bytes = plan.grow().bytes(), ranks = preparation.ranks.size(),
            make = chunk_maker(state, plan.grow(), {}, false, made)] {
      if (!on_gpu) check_fits_in_host(bytes, ranks);
      make();
    };
  } else if (const wire::Extent& dirty = plan.zero(); dirty.bytes() > 0) {
    const bool pinned = std::any_of(preparation.ranks.begin(), preparation.ranks.end(),
                                    [&](Rank mate) { return ranks_.at(mate).gpu != nullptr; });
    const auto after = std::ranges::upper_bound(chunks, dirty.offset(), {}, offset_of);
    if (after != chunks.begin() && after[-1]->holds(dirty.offset(), dirty.bytes()))
      work = [chunk = after[-1], dirty, pinned] { chunk->zero(dirty.offset(), dirty.bytes(), pinned); };
  }
  if (!work) return count_prepared(preparation);

  const auto note_result = [this, rank, made, &chunks, &preparation](const std::optional<Failure>& failure) {
    if (failure) {
      *preparation.outcome.mutable_error() =
          to_wire_error(Failure(failure->code(), describe(rank), ": ", failure->what()));
    }
    if (made->chunk) {
      chunks.insert(std::ranges::upper_bound(chunks, made->chunk->offset(), {}, offset_of), made->chunk);
      preparation.proposed[rank] = std::move(*made);
    }
    count_prepared(preparation);
  };
  thread_for(state, on_gpu).submit(std::move(work), unless_over(note_result));
}

/// A signal can arrive the moment the allocation returns anywhere. So the workers must first know a new
/// chunk, and forget the counts that they remember of GPU memory that has been zeroed.
void LocalJob::count_prepared(Preparation& preparation) {
  if (--preparation.unprepared > 0) return;
  if (!preparation.changes_workers) return report_prepared(preparation.outcome);
  publish_chunks(preparation.ranks, preparation.heap,
                 unless_over([this, outcome = preparation.outcome] { report_prepared(outcome); }));
}

void LocalJob::report_prepared(const wire::Outcome& outcome) {
  wire::PeerMessage message = message_for(id_);
  *message.mutable_prepared() = outcome;
  send_to_coordinator(std::move(message));
}

void LocalJob::publish_chunks(const std::vector<Rank>& ranks, wire::Heap heap, Task then) {
  std::map<Rank, Chunks> heaps;
  for (const Rank rank : ranks) heaps[rank] = ranks_.at(rank).heaps.at(heap);
  const auto region = heap == wire::GPU_HEAP ? impl::Region::gpu_heap : impl::Region::host_heap;
  on_every_worker(
      [heaps = std::move(heaps), region](ProxyJob& job, const Task& done) {
        for (const auto& [rank, chunks] : heaps) {
          if (job.serves(rank)) job.memory(rank).set_chunks(region, chunks);
        }
        done();
      },
      std::move(then));
}

void LocalJob::announce(const wire::Outcome& outcome) {
  wire::Reply reply;
  reply.set_allocation(outcome.allocation());
  reply.set_decision(outcome.decision());
  if (outcome.has_allocated()) *reply.mutable_allocated() = outcome.allocated();
  if (outcome.has_retry()) reply.set_retry(outcome.retry());
  if (outcome.has_error()) *reply.mutable_refused() = outcome.error();
  if (outcome.has_awaited()) reply.set_awaited(outcome.awaited());
  if (outcome.has_blame()) *reply.mutable_blame() = outcome.blame();

  auto entry = preparations_.extract(outcome.allocation());  // there is none unless memory was to be provided
  if (entry && !outcome.has_allocated()) withdraw_proposed_chunks(entry.mapped());
  for (const std::uint32_t rank : outcome.team()) {
    const auto found = ranks_.find(Rank{rank});
    if (found == ranks_.end()) continue;
    RankState& state = found->second;
    if (entry && outcome.has_allocated()) send_proposed_chunks(found->first, entry.mapped());
    if (!outcome.has_awaited()) {
      state.adoptions.erase(outcome.allocation());
      state.table.note_answer(reply);
    }
    node_.clients.send(state.client, reply);
  }
  if (entry) proceed();
}

void LocalJob::withdraw_proposed_chunks(Preparation& preparation) {
  if (preparation.proposed.empty()) return;
  for (const auto& [rank, made] : preparation.proposed)
    std::erase(ranks_.at(rank).heaps.at(preparation.heap), made.chunk);
  preparation.proposed.clear();
  publish_chunks(preparation.ranks, preparation.heap, [] {});
}

void LocalJob::send_proposed_chunks(Rank rank, const Preparation& preparation) {
  RankState& receiver = ranks_.at(rank);
  for (const auto& [other, made] : preparation.proposed) {
    const bool crosses_gpus = preparation.heap == wire::GPU_HEAP && other != rank;
    const GpuPath path =
        crosses_gpus ? choose_path(receiver.links, ranks_.at(other).links) : GpuPath{true, true, ""};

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
    node_.clients.send(receiver.client, reply, path.direct ? made.file : nullptr);
  }
}

}  // namespace farheap::daemon
