// The state machine of a job's pauses on one node. It holds the phase and nothing else. `PauseProtocol` does
// the work that goes with each transition.
//
//   transition        from                            to
//   start_restoring   running                         restoring
//   pause             running, resuming               pausing
//                     suspend_pending                 suspending
//   become_quiet      pausing, restoring              paused
//                     suspending                      suspended
//   request_roster    paused                          awaiting_roster
//   expire_request    awaiting_roster                 paused
//   accept_roster     paused, awaiting_roster         resuming
//                     suspended                       suspend_pending
//   unpause           resuming                        running
//   suspend           running, resuming               suspend_pending
//                     pausing, restoring              suspending
//                     paused, awaiting_roster         suspended
//
// In a phase that the table does not list for it, a transition changes nothing. Messages may be repeated or
// late, so that is not an error.
#pragma once

namespace farheap::daemon {

class PauseState {
 public:
  enum class Phase {
    /// The workers take commands, and the ranks' requests are served.
    running,
    /// The job comes from the previous daemon, and this node's ranks are restoring their rings and memory.
    restoring,
    /// The workers take no more commands, and are completing those that they have taken.
    pausing,
    /// No worker has a command under way. The node asks for a new roster once no allocation is under way.
    paused,
    /// The node has asked for a new roster since the last tick.
    awaiting_roster,
    /// The node has the new roster, and the new coordinator is collecting the nodes' heap reports.
    resuming,
    /// The daemon is stopping, and has yet to hold the workers and pause the other nodes. It does both at
    /// once.
    suspend_pending,
    /// Like `pausing`, on a daemon that is stopping.
    suspending,
    /// Like `paused`, on a daemon that is stopping. It leaves it to the next daemon to ask for a roster.
    suspended,
  };

  Phase phase() const { return phase_; }
  bool is_running() const { return phase_ == Phase::running; }
  /// Whether the job cannot run again before it gets a new roster.
  bool needs_roster() const { return phase_ != Phase::running && phase_ != Phase::resuming; }
  /// Whether the job has paused, and the workers have no command of it under way.
  bool is_quiet() const;
  /// Whether the daemon is stopping. Once this is true, it stays true.
  bool is_suspended() const;

  /// The job is one that the previous daemon of this node had.
  void start_restoring();
  /// Returns true if the pause is new, in which case the caller must hold the workers.
  bool pause();
  /// The workers have completed their commands, or all ranks have restored their memory.
  void become_quiet();
  /// Returns true if the caller must send a request for a roster.
  bool request_roster();
  /// A tick has passed, so the request must be sent again.
  void expire_request();
  /// A new roster has arrived.
  void accept_roster();
  /// The coordinator lets the job run. Returns false if the job was not waiting for that.
  bool unpause();
  /// The daemon is stopping, and leaves the job to the next daemon.
  void suspend();

 private:
  /// Returns whether the phase was `from`.
  bool move(Phase from, Phase to);

  Phase phase_ = Phase::running;
};

}  // namespace farheap::daemon
