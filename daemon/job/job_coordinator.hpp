// A job's coordinator knows when the job ends, and decides its collective allocations. It runs on the first
// node of the roster, which the command-line tool calls the job's home.
//
// A coordinator that has paused never runs again. The job gets a new one, which rebuilds the heaps from the
// ranks' allocation tables.
#pragma once

#include <optional>
#include <set>

#include "daemon/job/alloc/allocation_coordinator.hpp"
#include "daemon/job/recovery/heap_recovery.hpp"

namespace farheap::daemon {

class JobCoordinator {
 public:
  /// Sends the roster to the job's nodes, which starts or resumes the job there. `max_heap` is used only if
  /// the job is new.
  JobCoordinator(MessageSender& message_sender, JobId id, wire::Roster roster, std::uint64_t max_heap);

  /// Handles a message from one of the job's nodes. One that no correct node or rank can cause fails the job.
  void handle(const wire::PeerMessage& message);
  /// If the event means that the daemon of a rank that has left is gone, tells the nodes of a paused job not
  /// to wait for that rank.
  void on_peer_event(const PeerEvent& event);
  /// Probes the job's nodes, and reminds the ranks that wait in an allocation. It does nothing once paused.
  void tick();
  /// Whether the nodes have been told that the job has finished or failed.
  bool is_over() const { return over_; }
  bool is_paused() const { return pause_.has_value(); }
  /// Whether it is paused, and all its plans have been carried out.
  bool is_quiesced() const { return pause_ && allocations_.is_idle(); }

 private:
  void count_finished_report(const wire::Ranks& departed);
  void pause(const wire::Pause& pause);
  void announce_pause();
  void count_departure(std::uint32_t rank);
  void fail(const std::string& reason, const wire::Blame& blame = {});
  void broadcast(const wire::PeerMessage& message);

  MessageSender& message_sender_;
  JobId id_;
  wire::Roster roster_;
  std::set<std::uint32_t> departed_;  // the ranks that have left
  std::set<std::uint32_t> lost_;      // the departed ranks whose daemon is gone
  AllocationCoordinator allocations_;
  std::optional<HeapRecovery> recovery_;  // until every node has sent its heap report
  int unreported_nodes_ = 0;              // how many have not
  std::optional<wire::Pause> pause_;
  bool over_ = false;
};

}  // namespace farheap::daemon
