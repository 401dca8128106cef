// How a rank tells the others that it will enter no more of a team's calls, so that they fail instead of
// waiting for ever. It sends `Header::kDeparted` wherever its next round would have sent a header.
#pragma once

#include "farheap/impl/collectives/one_shot.hpp"
#include "farheap/impl/collectives/tree.hpp"

namespace farheap::impl {

/// Calls `visit(position, their_slot, own_slot)` for each rank with which this rank exchanges headers.
template <class Visit>
FARHEAP_ANYWHERE void for_each_round_partner(const Topology& team, Visit visit) {
  if (team.is_flat()) {
    for (int number = 0; number < team.size - 1; ++number)
      visit(other_position(team, number), team.position, other_position(team, number));
    return;
  }
  const TreeSchedule tree{team};
  const int led = tree.levels_led();
  for (int level = 0; level < led; ++level) {
    for (int child = 1; child < tree.children(level); ++child)
      visit(tree.position_of(level, child), TreeSchedule::kDownwardSlot,
            TreeSchedule::upward_slot(level, child));
  }
  if (led < tree_levels(team))
    visit(tree.position_of(led, 0), TreeSchedule::upward_slot(led, tree.child_number(led)),
          TreeSchedule::kDownwardSlot);
}

/// One thread makes the rank depart.
template <class Caller>
FARHEAP_INLINE void depart(Caller caller, const JobContext& context, const TeamTable& team) {
  Workspace& workspace = *team.workspace;
  const std::uint64_t next = load_relaxed(&workspace.rounds) + 1;
  for_each_round_partner(team, [&](int position, int their_slot, int /*own_slot*/) {
    put_word(caller, context, &workspace.headers[next % 2][their_slot].call, Header::kDeparted,
             team.rank_at(position), Opcode::put_leave);
  });
}

/// Whether every rank that sends this one a header has departed. That is so if all the other ranks have.
FARHEAP_INLINE bool has_heard_only_departures(const TeamTable& team) {
  bool have_departed = team.size > 1;
  for_each_round_partner(team, [&](int /*position*/, int /*their_slot*/, int own_slot) {
    const auto is_departure = [&](int set) {
      return load_relaxed(&team.workspace->headers[set][own_slot].call) == Header::kDeparted;
    };
    have_departed = have_departed && (is_departure(0) || is_departure(1));
  });
  return have_departed;
}

}  // namespace farheap::impl
