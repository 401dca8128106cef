// A job's home: the one daemon that knows when the job ends, and that decides its collective allocations.
//
// A home that has paused never goes on. The job gets a new one, which learns the heaps from the ranks'
// ledgers.
#pragma once

#include <optional>
#include <set>

#include "daemon/job/alloc/allocation_coordinator.hpp"
#include "daemon/job/recovery/heap_recovery.hpp"

namespace farheap::daemon {

class JobCoordinator {
 public:
  /// Starts the job on its nodes. `max_heap` counts only if the job is new.
  JobCoordinator(MessageSender& message_sender, JobId id, wire::Roster roster, std::uint64_t max_heap);

  void handle(const wire::PeerMessage& message);
  void on_peer_event(const PeerEvent& event);
  void tick();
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
  std::set<std::uint32_t> departed_;
  std::set<std::uint32_t> lost_;  // of those, the ones whose daemon has gone
  AllocationCoordinator allocations_;
  std::optional<HeapRecovery> recovery_;  // while some nodes have yet to send their ranks' ledgers
  int unreported_nodes_ = 0;              // how many those are
  std::optional<wire::Pause> pause_;
  bool over_ = false;
};

}  // namespace farheap::daemon
