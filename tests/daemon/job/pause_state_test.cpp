// The transitions of the pause state machine, from every phase.
#include "daemon/job/recovery/pause_state.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <set>

namespace farheap::daemon {
namespace {

using Phase = PauseState::Phase;

/// Returns a state machine in each phase, reached as a daemon reaches it.
std::map<Phase, PauseState> machines_by_phase() {
  std::map<Phase, PauseState> machines;
  PauseState state;
  const auto keep = [&](Phase expected) {
    EXPECT_EQ(state.phase(), expected);
    machines[expected] = state;
  };
  keep(Phase::running);
  state.start_restoring();
  keep(Phase::restoring);
  state.become_quiet();
  keep(Phase::paused);
  state.request_roster();
  keep(Phase::awaiting_roster);
  state.accept_roster();
  keep(Phase::resuming);
  state.unpause();
  PauseState other = state;
  other.pause();
  machines[Phase::pausing] = other;
  state.suspend();
  keep(Phase::suspend_pending);
  state.pause();
  keep(Phase::suspending);
  state.become_quiet();
  keep(Phase::suspended);
  return machines;
}

/// Expects that the transition makes exactly these moves, and changes no other phase.
void expect_moves(const std::function<void(PauseState&)>& transition, const std::map<Phase, Phase>& moves) {
  for (auto [from, state] : machines_by_phase()) {
    transition(state);
    EXPECT_EQ(state.phase(), moves.contains(from) ? moves.at(from) : from)
        << "from phase " << static_cast<int>(from);
  }
}

/// Returns the phases in which the call returns true.
std::set<Phase> phases_where(const std::function<bool(PauseState&)>& call) {
  std::set<Phase> phases;
  for (auto [phase, state] : machines_by_phase()) {
    if (call(state)) phases.insert(phase);
  }
  return phases;
}

TEST(PauseState, OnlyARunningJobStartsRestoring) {
  expect_moves(&PauseState::start_restoring, {{Phase::running, Phase::restoring}});
}

TEST(PauseState, APauseHoldsTheWorkersOncePerRoster) {
  expect_moves(&PauseState::pause, {{Phase::running, Phase::pausing},
                                    {Phase::resuming, Phase::pausing},
                                    {Phase::suspend_pending, Phase::suspending}});
  EXPECT_EQ(phases_where(&PauseState::pause),
            (std::set{Phase::running, Phase::resuming, Phase::suspend_pending}));
}

TEST(PauseState, AJobBecomesQuietOnlyDuringAPause) {
  expect_moves(&PauseState::become_quiet, {{Phase::pausing, Phase::paused},
                                           {Phase::restoring, Phase::paused},
                                           {Phase::suspending, Phase::suspended}});
  EXPECT_EQ(phases_where(&PauseState::is_quiet),
            (std::set{Phase::paused, Phase::awaiting_roster, Phase::suspended}));
}

TEST(PauseState, ARosterIsRequestedOncePerTickAndNeverByADaemonThatStops) {
  expect_moves(&PauseState::request_roster, {{Phase::paused, Phase::awaiting_roster}});
  expect_moves(&PauseState::expire_request, {{Phase::awaiting_roster, Phase::paused}});
  EXPECT_EQ(phases_where(&PauseState::request_roster), std::set{Phase::paused});
}

TEST(PauseState, OnlyAQuietJobAcceptsARosterAndASuspendedOneMustPauseAgain) {
  expect_moves(&PauseState::accept_roster, {{Phase::paused, Phase::resuming},
                                            {Phase::awaiting_roster, Phase::resuming},
                                            {Phase::suspended, Phase::suspend_pending}});
  const auto has_usable_roster = [](const PauseState& state) { return !state.needs_roster(); };
  EXPECT_EQ(phases_where(has_usable_roster), (std::set{Phase::running, Phase::resuming}));
}

TEST(PauseState, OnlyAResumingJobRunsAgain) {
  expect_moves(&PauseState::unpause, {{Phase::resuming, Phase::running}});
  EXPECT_EQ(phases_where(&PauseState::unpause), std::set{Phase::resuming});
  EXPECT_EQ(phases_where(&PauseState::is_running), std::set{Phase::running});
}

TEST(PauseState, SuspendingKeepsWhatThePauseHasReached) {
  expect_moves(&PauseState::suspend, {{Phase::running, Phase::suspend_pending},
                                      {Phase::resuming, Phase::suspend_pending},
                                      {Phase::pausing, Phase::suspending},
                                      {Phase::restoring, Phase::suspending},
                                      {Phase::paused, Phase::suspended},
                                      {Phase::awaiting_roster, Phase::suspended}});
  EXPECT_EQ(phases_where(&PauseState::is_suspended),
            (std::set{Phase::suspend_pending, Phase::suspending, Phase::suspended}));
}

}  // namespace
}  // namespace farheap::daemon
