// A node's part in a job's collective allocations. It forwards its ranks' requests and releases to the
// coordinator, carries out the coordinator's plans, and answers the ranks. allocation_coordinator.hpp
// describes the protocol.
//
// Recording and sending are separate steps, because a paused job records what its ranks ask and sends it to
// the next coordinator.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "daemon/job/state/rank_setup.hpp"

namespace farheap::daemon {

class AllocationParticipant {
 public:
  /// `job` outlives the participant.
  AllocationParticipant(JobState& job, FailJob fail) : job_(job), fail_(std::move(fail)) {}

  /// Checks the request and enters it in the rank's allocation table. Returns it as it must be sent. Throws
  /// if it is malformed. Fails the job and returns nothing if the rank has this request, or too many, open.
  std::optional<wire::Allocate> record_request(Rank rank, const wire::Allocate& received,
                                               ReceivedFd& adopted);
  /// Remembers the releases. Returns false if they can wait for the request that the rank is about to make.
  /// Fails the job if they cut the rank's allocations into more parts than a correct rank can have.
  bool record_releases(Rank rank, const wire::Released& released);

  /// Sends the coordinator the rank's recorded releases, and then the request.
  void send_request(Rank rank, const wire::Allocate& allocate) { send(rank, &allocate); }
  /// Sends the coordinator the rank's recorded releases, if there are any.
  void send_releases(Rank rank) { send(rank, nullptr); }
  /// Sends a new coordinator the rank's recorded releases, and then each request that has no answer yet.
  void resend(Rank rank);

  /// Carries out the plan for the ranks of this node, and then reports to the coordinator.
  void prepare(const wire::Plan& plan);
  /// Passes the outcome on to the ranks, with their new chunks, or takes those chunks back if it is no
  /// success. Returns whether that has concluded a plan.
  bool apply_outcome(const wire::Outcome& outcome);
  /// Whether no plan is being carried out or is waiting for its outcome.
  bool is_idle() const { return preparations_.empty(); }

 private:
  /// What is pending for one rank.
  struct Pending {
    /// The size of each release that no coordinator has been told of, by its heap and offset.
    std::map<std::pair<wire::Heap, std::uint64_t>, std::uint64_t> releases;
    /// The memory that came with each open request to adopt, by `Allocate.id`.
    std::map<std::uint64_t, std::shared_ptr<std::vector<Piece>>> adoptions;
  };

  /// This node's part in one plan.
  struct Preparation {
    wire::Heap heap;
    std::vector<Rank> ranks;
    std::size_t unprepared;
    wire::Outcome outcome;
    bool changes_workers;
    /// These chunks are in their ranks' heaps already, although the allocation is undecided.
    std::map<Rank, NewChunk> proposed;
  };

  void send(Rank rank, const wire::Allocate* allocate);
  void retire(const wire::Plan& plan);
  /// Returns what the set-up thread must do for the rank, which may be nothing.
  Task work_for(Rank rank, const wire::Plan& plan, const Preparation& preparation,
                const std::shared_ptr<NewChunk>& made);
  Task zeroing_for(Rank rank, const wire::Plan& plan, const std::vector<Rank>& ranks);
  void prepare_rank(Rank rank, const wire::Plan& plan, Preparation& preparation);
  void count_prepared(Preparation& preparation);
  void report_prepared(const wire::Outcome& outcome);
  /// Gives the workers the current chunks of these ranks' heap, and then runs `then`.
  void publish_chunks(const std::vector<Rank>& ranks, wire::Heap heap, Task then);
  void withdraw_proposed_chunks(Preparation& preparation);
  void send_proposed_chunks(Rank rank, const Preparation& preparation);

  JobState& job_;
  FailJob fail_;
  std::map<Rank, Pending> pending_;
  std::map<std::uint64_t, Preparation> preparations_;  // by `Allocate.id`
};

}  // namespace farheap::daemon
