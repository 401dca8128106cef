#include "daemon/cluster/job_home.hpp"

#include <bit>
#include <tuple>

#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

wire::Extent to_extent(wire::Heap heap, Range range) {
  wire::Extent extent;
  extent.set_heap(heap);
  extent.set_offset(range.offset);
  extent.set_bytes(range.bytes);
  return extent;
}

/// Address space is not free without limit: each rank reserves a heap's worth for every rank of its node.
std::uint64_t affordable_heap(const wire::Roster& roster, std::uint64_t max_heap) {
  constexpr std::uint64_t kAddressBudget = std::uint64_t{1} << 44U;
  std::map<std::uint32_t, std::uint64_t> ranks_on;
  std::uint64_t most = 1;
  for (const auto& seat : roster.seats()) most = std::max(most, ++ranks_on[seat.node()]);
  return std::min(max_heap, std::bit_floor(kAddressBudget / most));
}

}  // namespace

JobHome::JobHome(Courier& courier, JobId id, wire::Roster roster, std::uint64_t max_heap)
    : courier_(courier), id_(id), roster_(std::move(roster)), heaps_{HeapMap(0), HeapMap(0)} {
  roster_.set_max_heap(affordable_heap(roster_, max_heap));
  heaps_.fill(HeapMap(roster_.max_heap()));
  wire::Note note = note_for(id_);
  *note.mutable_start() = roster_;
  broadcast(note);
}

void JobHome::handle(const wire::Note& note) {
  if (note.has_vote()) count_vote(note.vote());
  if (note.has_prepared()) count_prepared(note.prepared());
  if (note.has_left()) count_departure(note.left());
  if (note.has_report_failure()) fail(note.report_failure());
}

void JobHome::hear(const PeerNews& news) {
  for (const wire::Node& node : roster_.nodes()) {
    if (news.ends(node)) fail(news.describe(node));
  }
}

void JobHome::tick() {
  wire::Note note = note_for(id_);
  note.mutable_probe_node();
  broadcast(note);
}

void JobHome::count_vote(const wire::Vote& vote) {
  count_releases(vote);
  votes_[vote.rank()] = vote.allocate();
  if (departed_.empty() && static_cast<int>(votes_.size()) < roster_.seats_size()) return;
  plan();
}

void JobHome::count_releases(const wire::Vote& vote) {
  for (const wire::Extent& extent : vote.allocate().released()) {
    if (!wire::Heap_IsValid(extent.heap()) || !heaps_.at(extent.heap()).is_allocated(extent.offset()))
      continue;
    const auto holders = releases_.try_emplace({extent.heap(), extent.offset()}).first;
    holders->second.insert(vote.rank());
    if (static_cast<int>(holders->second.size()) < roster_.seats_size()) continue;
    heaps_.at(extent.heap()).release(extent.offset());
    releases_.erase(holders);
  }
}

void JobHome::check_votes() const {
  if (!departed_.empty()) {
    throw Failure(Code::disagreement, "allocation needs every rank, but ",
                  describe_ranks({departed_.begin(), departed_.end()}), " left the job");
  }
  std::map<std::tuple<wire::Heap, std::uint64_t, std::uint64_t>, std::vector<std::uint32_t>> camps;
  for (const auto& [rank, vote] : votes_) {
    if (vote.has_problem()) {
      const Failure failure = to_failure(vote.problem());
      throw Failure(failure.code(), "rank ", rank, ": ", failure.what());
    }
    camps[{vote.heap(), vote.bytes(), vote.alignment()}].push_back(rank);
  }
  if (camps.size() > 1) {
    std::string values;
    for (const auto& [value, ranks] : camps) {
      const auto [heap, bytes, alignment] = value;
      values += cat(describe_ranks(ranks), " asked for ", bytes, " bytes of ",
                    heap == wire::GPU_HEAP ? "GPU" : "host", " memory aligned to ", alignment, "; ");
    }
    throw Failure(Code::disagreement, "ranks disagree: ", values, "every rank must make the same call");
  }
  const auto [heap, bytes, alignment] = camps.begin()->first;
  if (!std::has_single_bit(alignment) || alignment > kChunkStep) {
    throw Failure(Code::invalid_argument, "the alignment is ", alignment,
                  " and must be a power of two up to ", kChunkStep);
  }
}

void JobHome::plan() {
  const wire::Heap heap = votes_.begin()->second.heap();
  HeapMap::Placement placement;
  try {
    check_votes();
    const wire::Allocate& vote = votes_.begin()->second;
    placement = heaps_.at(heap).allocate(std::max<std::uint64_t>(vote.bytes(), 1), vote.alignment());
  } catch (const Failure& failure) {
    refuse(failure);
    return;
  }

  wire::Note note = note_for(id_);
  wire::Plan& plan = *note.mutable_prepare();
  plan.set_heap(heap);
  if (placement.retired.empty()) {
    if (placement.chunk) {
      *plan.mutable_grow() = to_extent(heap, *placement.chunk);
    } else {
      *plan.mutable_zero() = to_extent(heap, placement.dirty);
    }
    *outcome_.mutable_allocated() = to_extent(heap, placement.allocation);
    placement_ = std::move(placement);
  } else {
    // The new chunk may only fit once the old ones are gone from every process, so the ranks ask again.
    heaps_.at(heap).undo(placement);
    for (const Range chunk : placement.retired) *plan.mutable_retire()->add_chunks() = to_extent(heap, chunk);
    *outcome_.mutable_retired() = plan.retire();
  }
  unprepared_ = roster_.nodes_size();
  broadcast(note);
}

void JobHome::count_prepared(const wire::Outcome& outcome) {
  if (unprepared_ == 0) return;
  if (outcome.has_problem() && !outcome_.has_problem()) {
    if (placement_) heaps_.at(outcome_.allocated().heap()).undo(*placement_);
    outcome_ = outcome;
  }
  if (--unprepared_ == 0) decide(std::exchange(outcome_, {}));
}

void JobHome::refuse(const Failure& failure) {
  wire::Outcome outcome;
  *outcome.mutable_problem() = to_problem(failure);
  decide(std::move(outcome));
}

void JobHome::decide(wire::Outcome outcome) {
  votes_.clear();
  placement_.reset();
  wire::Note note = note_for(id_);
  *note.mutable_decided() = std::move(outcome);
  broadcast(note);
}

void JobHome::count_departure(std::uint32_t rank) {
  departed_.insert(rank);
  if (!votes_.empty() && unprepared_ == 0) plan();  // which refuses
  if (static_cast<int>(departed_.size()) < roster_.seats_size()) return;
  wire::Note note = note_for(id_);
  note.mutable_finished();
  broadcast(note);
  over_ = true;
}

void JobHome::fail(const std::string& reason) {
  wire::Note note = note_for(id_);
  note.set_failed(reason);
  broadcast(note);
  over_ = true;
}

void JobHome::broadcast(const wire::Note& note) {
  if (over_) return;
  for (const wire::Node& node : roster_.nodes()) courier_.send(node.address(), note);
}

}  // namespace farheap::daemon
