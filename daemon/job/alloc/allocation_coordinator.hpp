// The coordinator's part in a job's collective allocations. allocation_participant.hpp has each node's part.
//
// An allocation takes two rounds. Every rank of the team sends a request, and the coordinator compares the
// requests and makes a plan. Every node carries out the plan, and only then does the coordinator announce the
// outcome. So when the call returns on any rank, the memory is there and zeroed on all of them.
//
// Requests are matched by their id, so teams never wait for each other's ranks. The plans of one set of ranks
// are carried out one at a time, since each may use the chunk that the previous plan has added.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "common/failure.hpp"
#include "common/random.hpp"
#include "common/units.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"
#include "daemon/job/alloc/job_heaps.hpp"

namespace farheap::daemon {

class AllocationCoordinator {
 public:
  /// `departed` is the set of ranks that have left the job. It and `roster` outlive the coordinator.
  AllocationCoordinator(MessageSender& message_sender, JobId job, const wire::Roster& roster,
                        const std::set<std::uint32_t>& departed)
      : message_sender_(message_sender),
        job_(job),
        roster_(roster),
        departed_(departed),
        heaps_(roster.max_heap()) {}

  JobHeaps& heaps() { return heaps_; }

  /// Counts the rank's releases and its request, and plans the allocation once every rank of the team has
  /// asked. Throws if no correct rank can have made the request.
  void add_request(const wire::AllocRequest& request);
  /// Counts a node that has carried out a plan, and announces the outcome once all have.
  void count_prepared(const wire::Outcome& outcome);
  /// Refuses the allocations that wait for a rank which has left the job or the team.
  void refuse_impossible();
  /// Tells the ranks that have waited since the last call whom they are waiting for.
  void tick();

  /// Stops making plans, for good. The next coordinator gets the open requests again.
  void pause() { is_paused_ = true; }
  /// Whether all its plans have been carried out.
  bool is_idle() const;

 private:
  using Id = std::uint64_t;

  struct Allocation {
    enum class Phase { collecting, queued, preparing };

    RankSet team;
    Phase phase = Phase::collecting;
    std::map<std::uint32_t, wire::AllocRequest> requests = {};  // by rank
    std::uint64_t ticks = 0;                                    // since the first request
    // These are for the phase `preparing`.
    std::size_t unprepared = 0;                        // the nodes that have not answered
    std::optional<HeapMap::Placement> placement = {};  // none if the plan only retires chunks
    std::optional<Failure> failure = {};               // the first that a node has reported

    /// The first request, which stands for all once they are known to agree.
    const wire::Allocate& first_request() const { return requests.begin()->second.allocate(); }
    /// How often this call has found too little memory so far.
    std::uint32_t shortages() const;
  };

  std::optional<Failure> find_obstacle(const Allocation& allocation) const;
  void check_requests(const Allocation& allocation) const;
  /// Plans the queued allocations of this set of ranks until one is under way.
  void advance(const RankSet& team);
  /// Sends the nodes their plan. Throws if there can be none.
  void plan(Id id, Allocation& allocation);
  void plan_retirement(Id id, Allocation& allocation, const HeapMap::Retired& retired);
  /// Whether another attempt may succeed where this one has found too little memory.
  bool is_worth_retrying(const Allocation& allocation) const;
  wire::Outcome outcome_of(const Allocation& allocation, const Failure& failure) const;
  /// Announces the outcome, and forgets the allocation.
  void decide(Id id, wire::Outcome outcome);
  void send_to_requesters(Id id, const Allocation& allocation, wire::Outcome outcome);
  /// Sends the message to the nodes of these ranks, and returns how many those are.
  template <class Ranks>
  std::size_t send_to_nodes_of(const Ranks& ranks, const wire::PeerMessage& message);

  MessageSender& message_sender_;
  JobId job_;
  const wire::Roster& roster_;
  const std::set<std::uint32_t>& departed_;
  JobHeaps heaps_;
  std::map<Id, Allocation> allocations_;
  // The allocations that have all their requests. Only the first of each queue can be in `preparing`.
  std::map<RankSet, std::deque<Id>> queues_;
  std::uint64_t last_decision_ = random_id();
  // Daemons and ranks unmap a retired chunk a little later, and its memory is free only then.
  std::uint64_t retired_bytes_ = 0;
  Clock::time_point retired_at_;
  Clock::time_point grants_slabs_from_;
  bool is_paused_ = false;
};

}  // namespace farheap::daemon
