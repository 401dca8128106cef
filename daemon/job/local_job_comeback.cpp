// How a new daemon gets a job from the ranks of the one before, which hand back their rings and their memory.
// It is all a client's word, so each piece is checked and charged as if it were new.
#include <algorithm>
#include <atomic>

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "daemon/job/local_job.hpp"
#include "proto/blame.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// About what the daemon keeps for each rank of a job, however few of them it has seen.
constexpr std::uint64_t kOverheadPerRank = 256;
/// And for each rank that a team lists, here and at the job's home.
constexpr std::uint64_t kOverheadPerEntry = 16;

void require_of_reattach(bool condition, std::string_view otherwise) {
  if (!condition) throw Failure(Code::invalid_argument, "the comeback is corrupt: ", otherwise);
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

/// All that a roster says but where the ranks are.
wire::Roster recall_roster(const wire::Node& self, uid_t uid, const wire::Reattach& reattach) {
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

}  // namespace

LocalJob::LocalJob(const NodeContext& node, ResumeRendezvous& rendezvous,
                   std::function<bool(JobId)> is_home_still, uid_t uid, const wire::Reattach& reattach)
    : node_(node),
      rendezvous_(rendezvous),
      is_home_still_(std::move(is_home_still)),
      id_(JobId{random_id()}),
      roster_(recall_roster(node_.self, uid, reattach)),
      spans_nodes_(reattach.local_ranks_size() < roster_.ranks_size() && !node_.network.nics().empty()),
      phase_(Phase::paused),
      near_(reattach.local_ranks().begin(), reattach.local_ranks().end()),
      next_node_(reattach.next_node()) {
  if (!spans_nodes_ && reattach.local_ranks_size() + reattach.absent_size() < roster_.ranks_size()) {
    throw Failure(Code::invalid_argument, "the job has ranks on other nodes, and this daemon has no peers; ",
                  "start it with the `listen` and `registry` of the one before");
  }
  const Settings& settings = node_.settings;
  const Duration timeout =
      std::max(settings.heartbeat_limit, reattach.was_warned() ? settings.restart_grace : Duration());
  interruption_ = {cat("the daemon of node ", node_.self.name(), " has restarted"), timeout,
                   running_since_ + timeout};
}

void LocalJob::take_back(ClientId client, const wire::Reattach& reattach) {
  check_reattach(reattach);
  const Rank rank{reattach.join().rank()};
  if (!near_.contains(index(rank)) || ranks_.contains(rank) || is_quiet_ ||
      reattach.join().size() != static_cast<std::uint32_t>(roster_.ranks_size()))
    throw Failure(Code::job_failed, "the job has gone on without ", describe(rank),
                  " after a restart of the daemon");

  QuotaReservation overhead = reserve_overhead({});
  RankPlacement placement(node_.network, uid(), reattach.join());
  if (!spans_nodes_ && !ranks_.empty()) placement.worker = ranks_.begin()->second.placement.worker;
  RankState& state = add_rank(rank, client, placement);
  state.overhead = std::move(overhead);
  state.is_restoring = true;
  state.last_region = reattach.last_region();
  lose(reattach.absent());
  answer_done(rank);
  ask_for_time();
}

/// A ledger's chunks and allocations are paid for with the heaps that they must fit in.
QuotaReservation LocalJob::reserve_overhead(const AllocationTable& table) const {
  return node_.quotas.reserve(uid(), {.pinned_memory = kOverheadPerRank * roster_.ranks_size() +
                                                       kOverheadPerEntry * table.team_entries()});
}

/// Opening GPUs and mapping memory can take longer than the heartbeat limit, which is for a daemon that is
/// not there. So while ranks hand back, for up to the grace, no node gives the job up.
void LocalJob::ask_for_time() {
  if (has_roster() || is_quiet_ || RunningClock::now() - running_since_ > node_.settings.restart_grace)
    return;
  put_off_deadline();
  if (!spans_nodes_) return;
  wire::ResumeRequest excuse = attendance();
  excuse.set_is_restoring(true);
  rendezvous_.send_request(id_, std::move(excuse), true);
}

std::vector<std::uint32_t> LocalJob::awaited_ranks() const {
  std::vector<std::uint32_t> awaited;
  std::ranges::copy_if(near_, std::back_inserter(awaited), [&](std::uint32_t rank) {
    return !ranks_.contains(Rank{rank}) && !lost_.contains(rank);
  });
  return awaited;
}

void LocalJob::hand_back(Rank rank, const wire::RestoreItem& item, ReceivedFd& received_fd) {
  RankState& state = ranks_.at(rank);
  try {
    require_of_reattach(item.has_ring() == !state.rings[0], "its ring must come first, and once");
    switch (item.kind_case()) {
      case wire::RestoreItem::kRing:
        take_back_ring(rank, Producer::host, received_fd);
        return answer_done(rank, {state.rings[0], &state.rings[0]->doorbell});
      case wire::RestoreItem::kGpu:
        return take_back_gpu(rank, item.gpu(), received_fd);
      case wire::RestoreItem::kChunk:
        return take_back_chunk(rank, item.chunk(), received_fd);
      case wire::RestoreItem::kRegion:
        return take_back_region(rank, item.region());
      case wire::RestoreItem::kPage:
        return take_back_page(rank, item.page());
      default:
        require_of_reattach(item.has_end(), "it hands back something unknown");
    }
  } catch (const Failure& failure) {
    return fail_comeback(rank, failure);
  }
  state.is_restoring = false;
  answer_done(rank);
  is_quiet_ = awaited_ranks().empty() &&
              std::ranges::none_of(ranks_, [](const auto& entry) { return entry.second.is_restoring; });
  proceed();
}

void LocalJob::take_back_ring(Rank rank, Producer producer, ReceivedFd& file) {
  require_of_reattach(size_of_offered_file(file.memory()) / sizeof(impl::Ring) == 1,
                      "no ring has such a size");
  const std::shared_ptr<SharedRing> shared = make_ring(producer, file.take());
  const Ticket unsure = std::atomic_ref(shared->ring().taken).load(std::memory_order_relaxed) -
                        std::atomic_ref(shared->ring().completed).load(std::memory_order_relaxed);
  if (unsure != 0) {
    throw Failure(
        Code::job_failed, "the daemon before was killed with ", unsure, " of the rank's commands under way, ",
        "which may or may not have taken effect; start the job again, and stop daemons with SIGTERM");
  }
  ranks_.at(rank).rings.at(static_cast<std::size_t>(producer)) = shared;
}

void LocalJob::take_back_gpu(Rank rank, const wire::BindGpu& request, ReceivedFd& ring) {
  require_of_reattach(!ranks_.at(rank).gpu, "it has two GPUs");
  take_back_ring(rank, Producer::gpu, ring);
  node_.gpus.open_gpu_queue(
      request.uuid(),
      unless_over([this, rank, request](std::shared_ptr<GpuQueue> gpu_queue, const auto& failure) {
        if (failure) return fail_comeback(rank, *failure);
        give_gpu(ranks_.at(rank), request, std::move(gpu_queue));
        answer_done(rank);
      }));
}

void LocalJob::take_back_chunk(Rank rank, const wire::Chunk& chunk, ReceivedFd& file) {
  const wire::Extent& extent = chunk.extent();
  RankState& state = ranks_.at(rank);
  const bool on_gpu = extent.heap() == wire::GPU_HEAP;
  require_of_reattach(wire::Heap_IsValid(extent.heap()) && (!on_gpu || state.gpu),
                      "a chunk lacks its heap or its GPU");
  Chunks& chunks = state.heaps.at(extent.heap());
  const std::uint64_t from = chunks.empty() ? 0 : chunks.back()->offset() + chunks.back()->bytes();
  const std::uint64_t to = (on_gpu ? 2 : 1) * roster_.max_heap();
  require_of_reattach(extent.offset() >= from && extent.offset() < to && extent.bytes() > 0 &&
                          extent.bytes() <= to - extent.offset() &&
                          (extent.offset() | extent.bytes()) % kChunkStep == 0 &&
                          chunks.size() < 2 * kMaxChunks,
                      "its chunks are out of order, or do not fit in their heap");

  const auto made = std::make_shared<NewChunk>();
  thread_for(state, on_gpu)
      .submit(chunk_maker(state, extent, file.take(), chunk.adopted(), made),
              unless_over([this, rank, made, &chunks](const std::optional<Failure>& failure) {
                if (failure) return fail_comeback(rank, *failure);
                chunks.push_back(std::move(made->chunk));
                answer_done(rank);
              }));
}

void LocalJob::take_back_region(Rank rank, const wire::RestoreItem::Region& region) {
  const impl::Region id{region.id()};
  require_of_reattach(is_registration(region.id()) && !ranks_.at(rank).regions.contains(id) &&
                          !region.register_memory().has_new_cuda_ipc(),
                      "a region has an id or a kind that it cannot have");
  map_region(
      rank, region.register_memory(),
      [this, rank, id](std::shared_ptr<Registered> memory) {
        ranks_.at(rank).regions[id] = std::move(memory);
        answer_done(rank);
      },
      [this, rank](const Failure& failure) { fail_comeback(rank, failure); });
}

void LocalJob::take_back_page(Rank rank, const wire::AllocationTablePage& page) {
  RankState& state = ranks_.at(rank);
  require_of_reattach(is_team_of(rank, page.team(), roster_.ranks_size()),
                      "its ledger has a team without it");
  state.table.add(page);
  require_of_reattach(
      state.table.allocations() <= (size_of(state.heaps[0]) + size_of(state.heaps[1])) / kAllocationGrain &&
          state.table.chunks() <= state.heaps[0].size() + state.heaps[1].size(),
      "its ledger has more than fits in its heaps");
  state.overhead.reset();
  state.overhead = reserve_overhead(state.table);
  answer_done(rank);
}

void LocalJob::fail_comeback(Rank rank, const Failure& failure) {
  fail(cat(describe(rank), " cannot go on with its new daemon: ", failure.what()), Cause::restart,
       blame_on(index(rank)));
}

}  // namespace farheap::daemon
