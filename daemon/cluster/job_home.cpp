// The life of a job at its home. Its allocations are in job_home_allocation.cpp.
#include "daemon/cluster/job_home.hpp"

#include <bit>

#include "common/random.hpp"

namespace farheap::daemon {
namespace {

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
    : courier_(courier),
      id_(id),
      roster_(std::move(roster)),
      host_heap_({0, affordable_heap(roster_, max_heap)}),
      gpu_heap_{host_heap_, host_heap_} {
  roster_.set_max_heap(affordable_heap(roster_, max_heap));
  roster_.set_tag(random_id());
  gpu_heap_[1] = HeapMap({roster_.max_heap(), roster_.max_heap()});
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

void JobHome::count_departure(std::uint32_t rank) {
  departed_.insert(rank);
  for (auto& [team, pool] : pools_) {
    if (!pool.votes.empty() && pool.unprepared == 0 && has_lost_a_rank(team))
      plan(team, pool);  // which refuses
  }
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
