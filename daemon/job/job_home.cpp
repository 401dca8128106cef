#include "daemon/job/job_home.hpp"

#include <algorithm>
#include <bit>

#include "common/random.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// Address space is not free without limit: each rank reserves a heap's worth for every rank of its node.
std::uint64_t affordable_heap(const wire::Roster& roster, std::uint64_t max_heap) {
  std::map<std::uint32_t, std::uint64_t> ranks_on;
  std::uint64_t most = 1;
  for (const auto& seat : roster.seats()) most = std::max(most, ++ranks_on[seat.node()]);
  return std::min(max_heap, std::bit_floor(kMaxHeapBytes / most));
}

/// Gives a new job what it keeps through all its homes.
wire::Roster found(wire::Roster roster, std::uint64_t max_heap) {
  roster.set_max_heap(affordable_heap(roster, max_heap));
  roster.set_tag(random_id());
  roster.set_pass(random_id());
  return roster;
}

}  // namespace

JobHome::JobHome(Courier& courier, JobId id, wire::Roster roster, std::uint64_t max_heap)
    : courier_(courier),
      id_(id),
      roster_(roster.formers().empty() ? found(std::move(roster), max_heap) : std::move(roster)),
      allocations_(courier, id, roster_, departed_) {
  if (!roster_.formers().empty()) {
    recovery_.emplace(roster_.seats_size());
    unheard_ = roster_.nodes_size();
  }
  for (int rank = 0; rank < roster_.seats_size(); ++rank) {
    if (roster_.seats(rank).is_lost()) departed_.insert(rank);
  }
  wire::Note note = note_for(id_);
  *note.mutable_start() = roster_;
  broadcast(note);
}

void JobHome::handle(const wire::Note& note) {
  try {
    if (note.has_vote()) allocations_.count_vote(note.vote());
    if (note.has_prepared()) allocations_.count_prepared(note.prepared());
    if (note.has_left()) count_departure(note.left());
    if (note.has_report_failure()) fail(note.report_failure(), note.blame());
    if (note.has_pause()) pause(note.pause());
    if (note.has_testify() && recovery_) recovery_->add(note.testify());
    if (note.has_testified() && recovery_) count_testified(note.testified());
  } catch (const Failure& failure) {
    fail(failure.what());
  }
}

/// Whether the job pauses or fails is for its part on this node to say. Only the home knows who need not be
/// waited for.
void JobHome::hear(const PeerNews& news) {
  const std::size_t known = lost_.size();
  for (const std::uint32_t rank : departed_) {
    const wire::Roster::Seat& seat = roster_.seats(static_cast<int>(rank));
    if (!seat.is_lost() && news.ends(roster_.nodes(static_cast<int>(seat.node())))) lost_.insert(rank);
  }
  if (pause_ && lost_.size() > known) announce_pause();
}

void JobHome::tick() {
  if (pause_) return;
  wire::Note note = note_for(id_);
  note.mutable_probe_node();
  broadcast(note);
  allocations_.tick();
}

void JobHome::pause(const wire::Pause& pause) {
  if (pause_) return;
  pause_ = pause;
  allocations_.pause();
  if (pause.asks() == 0) announce_pause();  // a daemon that stops tells every node itself
}

void JobHome::announce_pause() {
  wire::Note note = note_for(id_);
  *note.mutable_pause() = *pause_;
  note.mutable_pause()->clear_asks();
  note.mutable_pause()->mutable_lost()->Add(lost_.begin(), lost_.end());
  broadcast(note);
}

void JobHome::count_testified(const wire::Ranks& departed) {
  for (const std::uint32_t rank : departed.ranks()) count_departure(rank);
  if (--unheard_ > 0 || pause_) return;
  recovery_->restore(allocations_.heaps(), departed_);
  recovery_.reset();
  wire::Note note = note_for(id_);
  note.mutable_go();
  broadcast(note);
}

void JobHome::count_departure(std::uint32_t rank) {
  departed_.insert(rank);
  allocations_.refuse_hopeless();
  if (static_cast<int>(departed_.size()) < roster_.seats_size()) return;
  wire::Note note = note_for(id_);
  note.mutable_finished();
  broadcast(note);
  over_ = true;
}

void JobHome::fail(const std::string& reason, const wire::Blame& blame) {
  wire::Note note = note_for(id_);
  note.set_failed(reason);
  *note.mutable_blame() = blame;
  broadcast(note);
  over_ = true;
}

void JobHome::broadcast(const wire::Note& note) {
  if (over_) return;
  for (const wire::Node& node : roster_.nodes()) courier_.send(node.address(), note);
}

}  // namespace farheap::daemon
