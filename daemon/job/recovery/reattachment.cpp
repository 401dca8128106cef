#include "daemon/job/recovery/reattachment.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <string_view>
#include <utility>

#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/state/gpu_binding.hpp"
#include "daemon/job/state/rank_setup.hpp"
#include "proto/blame.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// About how many bytes the daemon keeps for each rank of a job, however few of those ranks are on this node.
constexpr std::uint64_t kOverheadPerRank = 256;
/// About how many bytes this daemon and the coordinator keep for each rank that a team lists.
constexpr std::uint64_t kOverheadPerEntry = 16;

void require_of_reattach(bool condition, std::string_view otherwise) {
  if (!condition)
    throw Failure(Code::invalid_argument, "the reattaching rank's state is corrupt: ", otherwise);
}

void check_reattach(const wire::Reattach& reattach) {
  const std::uint32_t size = reattach.join().size();
  const auto is_in_job = [&](std::uint32_t rank) { return rank < size; };
  require_of_reattach(size <= kMaxRanks && std::ranges::all_of(reattach.local_ranks(), is_in_job) &&
                          std::ranges::all_of(reattach.absent(), is_in_job),
                      "it names a rank that is not in the job");
  require_of_reattach(static_cast<std::size_t>(reattach.local_ranks_size()) <= kMaxRanksPerNode &&
                          std::ranges::count(reattach.local_ranks(), reattach.join().rank()) == 1,
                      "its node has too many ranks, or not its own");
  require_of_reattach(reattach.next_node().name().size() <= kMaxNameBytes &&
                          static_cast<std::size_t>(reattach.next_node().ranks_size()) <= kMaxRanksPerNode,
                      "no node has such a name or so many ranks");
  const std::uint64_t max_heap = reattach.joined().max_heap();
  require_of_reattach(max_heap > 0 && max_heap <= kMaxHeapBytes && max_heap % kChunkStep == 0,
                      "no heap has such a limit");
}

}  // namespace

wire::Roster remembered_roster(const wire::Node& self, uid_t uid, const wire::Reattach& reattach) {
  check_reattach(reattach);
  wire::Roster roster;
  roster.set_uid(uid);
  roster.set_name(reattach.join().name());
  roster.set_max_heap(reattach.joined().max_heap());
  roster.set_tag(reattach.joined().job_tag());
  roster.set_token(reattach.joined().token());
  *roster.add_nodes() = self;
  for (std::uint32_t rank = 0; rank < reattach.join().size(); ++rank) roster.add_ranks();
  return roster;
}

std::string describe_absent_ranks(const std::vector<std::uint32_t>& ranks, const std::string& node,
                                  Duration limit) {
  return cat(describe_ranks(ranks), " (node ", node, ") did not come back within ", format_duration(limit),
             " of a restart of the daemon");
}

Reattachment::Reattachment(JobState& job, PauseProtocol& pause, JobRegistrations& registrations, FailJob fail)
    : job_(job), pause_(pause), registrations_(registrations), fail_(std::move(fail)) {}

void Reattachment::start(const wire::Reattach& first) {
  if (!job_.spans_nodes() && first.local_ranks_size() + first.absent_size() < job_.size()) {
    throw Failure(Code::invalid_argument, "the job has ranks on other nodes, and this daemon has no peers; ",
                  "start it with the `listen` and `registry` of the one before");
  }
  expected_.insert(first.local_ranks().begin(), first.local_ranks().end());
  pause_.start_restoring(first);
}

void Reattachment::add_rank(ClientId client, const wire::Reattach& reattach) {
  check_reattach(reattach);
  const Rank rank{reattach.join().rank()};
  const bool is_awaited = pause_.state().phase() == PauseState::Phase::restoring &&
                          expected_.contains(index(rank)) && !job_.ranks().contains(rank);
  if (!is_awaited || reattach.join().size() != static_cast<std::uint32_t>(job_.size())) {
    throw Failure(Code::job_failed, "the job has gone on without ", job_.describe(rank),
                  " after a restart of the daemon");
  }

  QuotaReservation overhead = reserve_overhead({});
  RankPlacement placement(job_.node().network, job_.uid(), reattach.join());
  // The ranks of a job on one node share a worker, so that they need no NIC.
  if (!job_.spans_nodes() && !job_.ranks().empty())
    placement.worker = job_.ranks().begin()->second.placement.worker;
  RankState& state = job_.add_rank(rank, client, placement);
  state.overhead = std::move(overhead);
  state.last_region = reattach.last_region();
  restoring_.insert(rank);
  pause_.add_lost_ranks(reattach.absent());
  job_.answer_done(rank);
  pause_.request_more_time();
}

void Reattachment::tick() {
  if (pause_.state().phase() != PauseState::Phase::restoring) return;
  const Duration limit = job_.node().settings.heartbeat_limit;
  const std::vector<std::uint32_t> awaited = awaited_ranks();
  if (!awaited.empty() && RunningClock::now() - job_.running_since() > limit) {
    return fail_(describe_absent_ranks(awaited, job_.node().self.name(), limit), Cause::restart,
                 blame_on(awaited.front()));
  }
  pause_.request_more_time();
}

std::vector<std::uint32_t> Reattachment::awaited_ranks() const {
  std::vector<std::uint32_t> awaited;
  for (const std::uint32_t rank : expected_) {
    if (!job_.ranks().contains(Rank{rank}) && !pause_.is_lost(rank)) awaited.push_back(rank);
  }
  return awaited;
}

/// The table's chunks and allocations are not counted here. They must fit in the heaps, which are charged.
QuotaReservation Reattachment::reserve_overhead(const AllocationTable& table) const {
  const std::uint64_t bytes = kOverheadPerRank * job_.size() + kOverheadPerEntry * table.team_entries();
  return job_.node().quotas.reserve(job_.uid(), {.pinned_memory = bytes});
}

void Reattachment::restore(Rank rank, const wire::RestoreItem& item, ReceivedFd& received_fd) {
  try {
    require_of_reattach(item.has_ring() == !job_.at(rank).host_ring, "its ring must come first, and once");
    switch (item.kind_case()) {
      case wire::RestoreItem::kRing:
        return restore_host_ring(rank, received_fd);
      case wire::RestoreItem::kGpu:
        return restore_gpu(rank, item.gpu(), received_fd);
      case wire::RestoreItem::kChunk:
        return restore_chunk(rank, item.chunk(), received_fd);
      case wire::RestoreItem::kRegion:
        return restore_region(rank, item.region());
      case wire::RestoreItem::kPage:
        return restore_page(rank, item.page());
      default:
        require_of_reattach(item.has_end(), "it has an item of an unknown kind");
    }
  } catch (const Failure& failure) {
    return fail_rank(rank, failure);
  }
  finish_rank(rank);
}

void Reattachment::finish_rank(Rank rank) {
  restoring_.erase(rank);
  job_.answer_done(rank);
  if (restoring_.empty() && awaited_ranks().empty()) pause_.finish_restoring();
}

std::shared_ptr<SharedRing> Reattachment::map_ring(Producer producer, ReceivedFd& file) const {
  require_of_reattach(size_of_offered_file(file.memory()) / SharedRing::bytes_for_rank(producer) == 1,
                      "no ring has such a size");
  std::shared_ptr<SharedRing> shared = make_ring(job_, producer, file.take());
  const Ticket unfinished = std::atomic_ref(shared->ring().taken).load(std::memory_order_relaxed) -
                            std::atomic_ref(shared->ring().completed).load(std::memory_order_relaxed);
  if (unfinished != 0) {
    throw Failure(
        Code::job_failed, "the daemon before was killed with ", unfinished,
        " of the rank's commands under way, ",
        "which may or may not have taken effect; start the job again, and stop daemons with SIGTERM");
  }
  return shared;
}

void Reattachment::restore_host_ring(Rank rank, ReceivedFd& file) {
  const std::shared_ptr<SharedRing> ring = map_ring(Producer::host, file);
  job_.at(rank).host_ring = ring;
  job_.answer_done(rank, {ring, &ring->doorbell});
}

void Reattachment::restore_gpu(Rank rank, const wire::BindGpu& request, ReceivedFd& ring) {
  RankState& state = job_.at(rank);
  require_of_reattach(!state.gpu, "it has two GPUs");
  require_of_reattach(static_cast<std::size_t>(request.mapped_ranks_size()) < kMaxRanksPerNode,
                      "it maps more ranks than a node has");
  for (const std::uint32_t mapped : request.mapped_ranks()) state.mapped_before.insert(Rank{mapped});
  state.gpu_ring = map_ring(Producer::gpu, ring);
  const auto on_assigned = [this, rank](const std::optional<Failure>& failure) {
    failure ? fail_rank(rank, *failure) : job_.answer_done(rank);
  };
  const auto on_open = [this, rank, on_assigned](std::shared_ptr<GpuQueue> gpu_queue,
                                                 const std::optional<Failure>& failure) {
    if (failure) return fail_rank(rank, *failure);
    assign_gpu(job_, rank, std::move(gpu_queue));
    find_gpu_paths(job_, rank, on_assigned);
  };
  job_.node().gpus.open_gpu_queue(request.uuid(), job_.unless_over(on_open));
}

void Reattachment::restore_chunk(Rank rank, const wire::Chunk& chunk, ReceivedFd& file) {
  const wire::Extent& extent = chunk.extent();
  RankState& state = job_.at(rank);
  const bool on_gpu = extent.heap() == wire::GPU_HEAP;
  require_of_reattach(wire::Heap_IsValid(extent.heap()) && (!on_gpu || state.gpu),
                      "a chunk lacks its heap or its GPU");
  HeapChunks& chunks = state.heaps.at(extent.heap());
  const std::uint64_t from = chunks.empty() ? 0 : chunks.back()->offset() + chunks.back()->bytes();
  const std::uint64_t to = job_.roster().max_heap();
  const bool fits = extent.offset() >= from && extent.offset() < to && extent.bytes() > 0 &&
                    extent.bytes() <= to - extent.offset();
  const bool is_aligned = extent.offset() % kChunkStep == 0 && extent.bytes() % kChunkStep == 0;
  require_of_reattach(fits && is_aligned && chunks.size() < 2 * kMaxChunks,
                      "its chunks are out of order, or do not fit in their heap");

  const auto made = std::make_shared<NewChunk>();
  const auto on_done = [this, rank, made, &chunks](const std::optional<Failure>& failure) {
    if (failure) return fail_rank(rank, *failure);
    chunks.push_back(std::move(made->chunk));
    job_.answer_done(rank);
  };
  Task work = make_chunk_task(job_, state, extent, file.take(), chunk.adopted(), made);
  setup_thread_for(job_, state, on_gpu).submit(std::move(work), job_.unless_over(on_done));
}

void Reattachment::restore_region(Rank rank, const wire::RestoreItem::Region& region) {
  const impl::Region id{region.id()};
  require_of_reattach(JobRegistrations::is_registration(region.id()) && !job_.at(rank).regions.contains(id) &&
                          !region.register_memory().has_new_cuda_ipc(),
                      "a region has an id or a kind that it cannot have");
  const auto on_mapped = [this, rank, id](std::shared_ptr<Registered> memory) {
    job_.at(rank).regions[id] = std::move(memory);
    job_.answer_done(rank);
  };
  const auto on_failure = [this, rank](const Failure& failure) { fail_rank(rank, failure); };
  registrations_.map(rank, region.register_memory(), on_mapped, on_failure);
}

void Reattachment::restore_page(Rank rank, const wire::AllocationTablePage& page) {
  RankState& state = job_.at(rank);
  require_of_reattach(is_team_of(rank, page.team(), job_.size()),
                      "its allocation table has a team without it");
  state.table.add(page);
  const HeapChunks& host_heap = state.heaps[wire::HOST_HEAP];
  const HeapChunks& gpu_heap = state.heaps[wire::GPU_HEAP];
  require_of_reattach(
      state.table.allocations() <= (total_bytes(host_heap) + total_bytes(gpu_heap)) / kAllocationGrain &&
          state.table.chunks() <= host_heap.size() + gpu_heap.size(),
      "its allocation table has more than fits in its heaps");
  state.overhead.reset();  // The new reservation includes the old amount.
  state.overhead = reserve_overhead(state.table);
  job_.answer_done(rank);
}

void Reattachment::fail_rank(Rank rank, const Failure& failure) {
  fail_(cat(job_.describe(rank), " cannot go on with its new daemon: ", failure.what()), Cause::restart,
        blame_on(index(rank)));
}

}  // namespace farheap::daemon
