// How a job outlasts a daemon. It pauses on every node, and then resumes with a new roster, id and
// coordinator.
//
// 1. A node that pauses takes no more commands from its rings, and defers its ranks' requests. It is quiesced
//    once all that it had started is complete. A daemon that stops serves its peers until every node has
//    acknowledged that it is quiesced. So no operation spans the restart, and each is applied exactly once.
// 2. The new daemon gets the ranks' memory back from the ranks (reattachment.hpp).
// 3. Every node that is quiesced asks the `ResumeRendezvous` for a new roster.
// 4. Each node adds the job to its workers again, and reports its ranks' allocation tables to the new
//    coordinator. When the coordinator has all reports, it lets the job run.
//
// After a crash the steps are the same, except that a node which has lost a command never becomes quiesced.
// pause_state.hpp lists the phases and the transitions.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "daemon/job/alloc/allocation_participant.hpp"
#include "daemon/job/recovery/pause_state.hpp"
#include "daemon/job/recovery/resume_rendezvous.hpp"
#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

class PauseProtocol {
 public:
  /// Whether this node's coordinator of the job has paused and has no plan under way. It is also true if the
  /// job's coordinator is on another node.
  using IsCoordinatorQuiesced = std::function<bool(JobId)>;

  /// Everything that is passed by reference outlives the protocol. The job starts in the phase `running`.
  PauseProtocol(JobState& job, const AllocationParticipant& allocations, ResumeRendezvous& rendezvous,
                IsCoordinatorQuiesced is_coordinator_quiesced, FailJob fail);

  const PauseState& state() const { return state_; }
  /// Why the job is not running. It is empty while the job runs.
  std::string reason() const { return deadline_ ? deadline_->reason : ""; }

  /// Pauses the job on every node because of an error that a new roster might fix. If the settings allow no
  /// restarts, it fails the job instead.
  void pause_on_error(const std::string& reason, Cause cause);
  /// Handles the messages about a pause, except `unpause`, and ignores all others.
  void handle(const std::string& sender, const wire::PeerMessage& message);
  /// Pauses or fails the job if the event means that one of its daemons is gone.
  void on_peer_event(const PeerEvent& event);
  /// If this node is quiesced, acknowledges that to the daemons that wait for it, and asks for a new roster.
  /// Call it whenever an allocation or the coordinator may have become idle.
  void advance();
  /// Repeats the requests that have had no effect yet, and fails the job if its deadline has passed. Call it
  /// on each tick while the job needs a roster.
  void tick();

  /// Whether the job is ready for a new roster.
  bool can_resume() const { return state_.is_quiet() && allocations_.is_idle(); }
  /// Moves the job to the new roster, and reports the heaps to the new coordinator. It requires `can_resume`.
  void resume(JobId id, wire::Roster roster);
  /// Lets the workers take commands again. Returns false, and does nothing, unless the job was resuming.
  bool unpause();

  /// Tells the ranks that this daemon is stopping, and pauses the job on every node.
  void suspend();
  /// Whether each rank has read that notice. A rank that could not reattach has objected by then.
  bool have_ranks_read_notice() const;
  /// Whether the job is suspended, and neither its ranks nor its other nodes need this daemon any more.
  bool is_drained() const;

  /// For a job of the previous daemon: enters the phase `restoring`. `reattach` is from the first rank to
  /// reattach.
  void start_restoring(const wire::Reattach& reattach);
  /// Extends the deadline on every node, because this node's ranks are still restoring. It does so only
  /// within the restart grace.
  void request_more_time();
  /// All ranks of this node have restored their memory.
  void finish_restoring();

  /// Records ranks that will not reattach to any daemon. This node's ranks are told too, in case this daemon
  /// is the next to be replaced.
  void add_lost_ranks(const google::protobuf::RepeatedField<std::uint32_t>& ranks);
  bool is_lost(std::uint32_t rank) const { return lost_.contains(rank); }

  /// Call it when the job has failed. If that was during a pause, daemons that restart later learn the reason
  /// at once, instead of waiting until their own deadline.
  void announce_failure();

 private:
  /// It lasts from a pause until the job runs again, however many rosters that takes.
  struct Deadline {
    std::string reason;
    Duration timeout;
    RunningClock::TimePoint time;
    std::string missing_ranks = {};  // in words, as the rendezvous last reported them
  };

  void pause(const wire::Pause& request);
  void ask_nodes_to_pause();
  void extend_deadline();
  bool is_quiesced() const { return can_resume() && is_coordinator_quiesced_(job_.id()); }
  /// Returns a request that identifies the job, and lists no ranks.
  wire::ResumeRequest empty_resume_request() const;
  void request_roster();
  void fail_at_deadline();
  wire::NodeRanks next_node() const;
  void query_next_node();
  void install_on_worker(Rank rank, const RankState& rank_state);

  JobState& job_;
  const AllocationParticipant& allocations_;
  ResumeRendezvous& rendezvous_;
  IsCoordinatorQuiesced is_coordinator_quiesced_;
  FailJob fail_;

  PauseState state_;
  std::optional<Deadline> deadline_;
  std::optional<Clock::time_point> last_resumed_;
  std::set<std::uint32_t> lost_;
  wire::NodeRanks remembered_next_node_;  // as the ranks remember it, for as long as there is no roster
  std::set<std::string> waiters_;         // the addresses of the daemons that wait for this one's `pause_ack`
  std::set<std::string> acked_;           // the addresses of the daemons that have sent theirs, or are gone
};

}  // namespace farheap::daemon
