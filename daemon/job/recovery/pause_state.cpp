#include "daemon/job/recovery/pause_state.hpp"

namespace farheap::daemon {

bool PauseState::is_quiet() const {
  return phase_ == Phase::paused || phase_ == Phase::awaiting_roster || phase_ == Phase::suspended;
}

bool PauseState::is_suspended() const {
  return phase_ == Phase::suspend_pending || phase_ == Phase::suspending || phase_ == Phase::suspended;
}

void PauseState::start_restoring() { move(Phase::running, Phase::restoring); }

bool PauseState::pause() {
  if (needs_roster()) return move(Phase::suspend_pending, Phase::suspending);
  phase_ = Phase::pausing;
  return true;
}

void PauseState::become_quiet() {
  move(Phase::pausing, Phase::paused);
  move(Phase::restoring, Phase::paused);
  move(Phase::suspending, Phase::suspended);
}

bool PauseState::request_roster() { return move(Phase::paused, Phase::awaiting_roster); }

void PauseState::expire_request() { move(Phase::awaiting_roster, Phase::paused); }

void PauseState::accept_roster() {
  move(Phase::paused, Phase::resuming);
  move(Phase::awaiting_roster, Phase::resuming);
  move(Phase::suspended, Phase::suspend_pending);
}

bool PauseState::unpause() { return move(Phase::resuming, Phase::running); }

void PauseState::suspend() {
  move(Phase::running, Phase::suspend_pending);
  move(Phase::resuming, Phase::suspend_pending);
  move(Phase::pausing, Phase::suspending);
  move(Phase::restoring, Phase::suspending);
  move(Phase::paused, Phase::suspended);
  move(Phase::awaiting_roster, Phase::suspended);
}

bool PauseState::move(Phase from, Phase to) {
  if (phase_ != from) return false;
  phase_ = to;
  return true;
}

}  // namespace farheap::daemon
