#include "daemon/job/job_coordinator.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "common/random.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// Each rank reserves the address space of a heap for every rank of its node, and address space is limited.
std::uint64_t affordable_heap(const wire::Roster& roster, std::uint64_t max_heap) {
  std::map<std::uint32_t, std::uint64_t> ranks_on;
  std::uint64_t most = 1;
  for (const auto& entry : roster.ranks()) ++ranks_on[entry.node()];
  for (const auto& [node, ranks] : ranks_on) most = std::max(most, ranks);
  return std::min(max_heap, std::bit_floor(kMaxHeapBytes / most));
}

/// Gives a new job the values that it keeps through all its rosters.
wire::Roster initialise_roster(wire::Roster roster, std::uint64_t max_heap) {
  const std::uint64_t wish = roster.max_heap();
  if (wish != 0 && wish < max_heap) max_heap = std::max(round_up(wish, kChunkStep), 2 * kChunkStep);
  roster.set_max_heap(affordable_heap(roster, max_heap));
  roster.set_tag(random_id());
  roster.set_token(random_id());
  return roster;
}

}  // namespace

JobCoordinator::JobCoordinator(MessageSender& message_sender, JobId id, wire::Roster roster,
                               std::uint64_t max_heap)
    : message_sender_(message_sender),
      id_(id),
      roster_(roster.previous_ids().empty() ? initialise_roster(std::move(roster), max_heap)
                                            : std::move(roster)),
      allocations_(message_sender, id, roster_, departed_) {
  if (!roster_.previous_ids().empty()) {
    recovery_.emplace(roster_.ranks_size());
    unreported_nodes_ = roster_.nodes_size();
  }
  for (int rank = 0; rank < roster_.ranks_size(); ++rank) {
    if (roster_.ranks(rank).is_lost()) departed_.insert(rank);
  }
  wire::PeerMessage message = message_for(id_);
  *message.mutable_start() = roster_;
  broadcast(message);
}

void JobCoordinator::handle(const wire::PeerMessage& message) {
  try {
    if (message.has_alloc_request()) allocations_.add_request(message.alloc_request());
    if (message.has_prepared()) allocations_.count_prepared(message.prepared());
    if (message.has_left()) count_departure(message.left());
    if (message.has_report_failure()) fail(message.report_failure(), message.blame());
    if (message.has_pause()) pause(message.pause());
    if (message.has_heap_report() && recovery_) recovery_->add(message.heap_report());
    if (message.has_heap_reports_done() && recovery_) count_finished_report(message.heap_reports_done());
  } catch (const Failure& failure) {
    fail(failure.what());
  }
}

/// The `LocalJob` on this node decides whether the job pauses or fails. But only the coordinator knows which
/// ranks of other nodes have left.
void JobCoordinator::on_peer_event(const PeerEvent& event) {
  const std::size_t known = lost_.size();
  for (const std::uint32_t rank : departed_) {
    const wire::Roster::RankEntry& entry = roster_.ranks(static_cast<int>(rank));
    if (!entry.is_lost() && event.implies_loss_of(roster_.nodes(static_cast<int>(entry.node()))))
      lost_.insert(rank);
  }
  if (pause_ && lost_.size() > known) announce_pause();
}

void JobCoordinator::tick() {
  if (pause_) return;
  wire::PeerMessage message = message_for(id_);
  message.mutable_probe_node();
  broadcast(message);
  allocations_.tick();
}

void JobCoordinator::pause(const wire::Pause& pause) {
  if (pause_) return;
  pause_ = pause;
  allocations_.pause();
  if (pause.ack_from() == 0) announce_pause();  // A daemon that stops tells every node itself.
}

void JobCoordinator::announce_pause() {
  wire::PeerMessage message = message_for(id_);
  *message.mutable_pause() = *pause_;
  message.mutable_pause()->clear_ack_from();
  message.mutable_pause()->mutable_lost()->Add(lost_.begin(), lost_.end());
  broadcast(message);
}

void JobCoordinator::count_finished_report(const wire::Ranks& departed) {
  for (const std::uint32_t rank : departed.ranks()) count_departure(rank);
  --unreported_nodes_;
  if (unreported_nodes_ > 0 || pause_) return;
  recovery_->restore(allocations_.heaps(), departed_);
  recovery_.reset();
  wire::PeerMessage message = message_for(id_);
  message.mutable_unpause();
  broadcast(message);
}

void JobCoordinator::count_departure(std::uint32_t rank) {
  departed_.insert(rank);
  allocations_.refuse_impossible();
  if (static_cast<int>(departed_.size()) < roster_.ranks_size()) return;
  wire::PeerMessage message = message_for(id_);
  message.mutable_finished();
  broadcast(message);
  over_ = true;
}

void JobCoordinator::fail(const std::string& reason, const wire::Blame& blame) {
  wire::PeerMessage message = message_for(id_);
  message.set_failed(reason);
  *message.mutable_blame() = blame;
  broadcast(message);
  over_ = true;
}

void JobCoordinator::broadcast(const wire::PeerMessage& message) {
  if (over_) return;
  for (const wire::Node& node : roster_.nodes()) message_sender_.send(node.address(), message);
}

}  // namespace farheap::daemon
