// Which piece goes where in each step of the hierarchical algorithm.
//
// Every block has an owner, which gets its reduction or contributes it. The ranks at the same place in all
// groups form a rail. A rank handles its rail's blocks for its whole group, so a byte crosses between two
// groups once, and all rails carry equal shares.
#pragma once

#include "farheap/impl/collectives/fifo.hpp"

namespace farheap::impl {

struct HierarchicalSchedule {
  /// There are as many rails as the smallest group has ranks. If larger groups have further owners, their
  /// blocks go in later passes. A round moves one piece of each block of a pass, and a wave is the part of a
  /// round for up to `kMaxFanOut` groups.
  struct Step {
    int pass;
    int wave;
    unsigned round;
  };

  const Topology& team;
  std::uint64_t block_bytes;
  bool is_one_block;  ///< Whether the owners divide one block among them, instead of each rank having one.
  unsigned channel;
  unsigned channels;
  std::uint64_t piece_bytes;
  Span window{0, ~std::uint64_t{0}};  ///< What it moves of the channel's part of each block.

  FARHEAP_ANYWHERE static int wave_width(const Topology& team) {
    return team.groups < kMaxFanOut ? team.groups : kMaxFanOut;
  }
  /// A slot within a group holds a piece for each group of a wave.
  FARHEAP_ANYWHERE static FifoShape local_shape(const Topology& team) {
    return {2, team.largest_group, 0, wave_width(team)};
  }
  FARHEAP_ANYWHERE static FifoShape remote_shape(const Topology& team, int depth) {
    return {team.groups > 1 ? depth : 0, wave_width(team), wave_width(team), 1};
  }
  /// Returns how many pieces a reduce-scatter or an all-gather needs room for. One is for partial results.
  FARHEAP_ANYWHERE static int total_pieces(const Topology& team, int depth) {
    return local_shape(team).total_pieces() + remote_shape(team, depth).total_pieces() + 1;
  }

  FARHEAP_ANYWHERE int rails() const { return team.smallest_group; }
  FARHEAP_ANYWHERE int waves() const { return (team.groups + kMaxFanOut - 1) / kMaxFanOut; }
  FARHEAP_ANYWHERE int passes() const {
    return is_one_block || team.largest_group == rails() ? 1 : (team.largest_group + rails() - 1) / rails();
  }
  FARHEAP_ANYWHERE_OUTLINE unsigned steps() const {
    const std::uint64_t rounds = divide_up(longest_share(), piece_bytes);
    return static_cast<unsigned>(rounds) * static_cast<unsigned>(passes() * waves());
  }
  FARHEAP_ANYWHERE_OUTLINE Step step(unsigned number) const {
    if (passes() * waves() == 1) return {0, 0, number};
    const auto within_round = static_cast<int>(number % static_cast<unsigned>(passes() * waves()));
    return {within_round / waves(), within_round % waves(),
            number / static_cast<unsigned>(passes() * waves())};
  }

  /// Returns the place in `group` of the rank that serves a rail. It is the owner if the group has one.
  FARHEAP_ANYWHERE int server(int group, int pass, int rail) const {
    const int owner = pass * rails() + rail;
    return owner < team.size_of_group(group) ? owner : rail;
  }
  /// Returns the rail that this rank serves, or -1.
  FARHEAP_ANYWHERE int own_rail(int pass) const { return rail_served_by(team.place_in_group(), pass); }
  /// Returns the same for any rank of this rank's group.
  FARHEAP_ANYWHERE_OUTLINE int rail_served_by(int place, int pass) const {
    const int rail = place < rails() ? place : place - pass * rails();
    return rail >= 0 && rail < rails() && server(team.group, pass, rail) == place ? rail : -1;
  }

  /// Returns how many groups a wave has. The first wave starts with this rank's own.
  FARHEAP_ANYWHERE int groups_in(int wave) const {
    return team.groups - wave * kMaxFanOut < kMaxFanOut ? team.groups - wave * kMaxFanOut : kMaxFanOut;
  }
  // In a wave, a group sends to the groups ahead of it and receives from those behind it.
  FARHEAP_ANYWHERE int group_ahead(int wave, int number) const {
    return around(team.group, wave * kMaxFanOut + number, team.groups);
  }
  FARHEAP_ANYWHERE int group_behind(int wave, int number) const {
    return around(team.group, -wave * kMaxFanOut - number, team.groups);
  }
  /// Returns the inbox for a message from `group`. With one wave, they are in the order of the groups.
  FARHEAP_ANYWHERE int slot_for(int group, int number) const { return waves() == 1 ? group : number; }

  /// Returns the block of the rank at that place in `group`, in the buffer that holds all blocks.
  FARHEAP_ANYWHERE Span block_of(int group, int place) const {
    if (place >= (is_one_block ? rails() : team.size_of_group(group))) return {0, 0};
    const int shares = team.groups * rails();
    if (is_one_block) return Span{0, block_bytes}.part(group * rails() + place, shares);
    return {team.members[team.group_starts[group] + place] * block_bytes, block_bytes};
  }
  /// Returns what this channel moves of that block.
  FARHEAP_ANYWHERE_OUTLINE Span share_of(int group, int place) const {
    return block_of(group, place).part(channel, channels).window(window.start, window.bytes);
  }
  FARHEAP_ANYWHERE Span own_share() const { return share_of(team.group, team.place_in_group()); }
  FARHEAP_ANYWHERE_OUTLINE std::uint64_t longest_share() const {
    return block_of(0, 0).part(0, channels).window(window.start, window.bytes).bytes;
  }
  FARHEAP_ANYWHERE Span piece(Step at, int group, int rail) const {
    return share_of(group, at.pass * rails() + rail).window(at.round * piece_bytes, piece_bytes);
  }
};

/// The messages between groups. In a reduce-scatter they carry the receiver's pieces, and in an all-gather
/// the sender's.
struct RailRoutes {
  const HierarchicalSchedule& schedule;
  bool reduces;

  FARHEAP_ANYWHERE int fan_out() const { return schedule.wave_width(schedule.team); }
  FARHEAP_ANYWHERE int fan_in() const { return fan_out(); }
  FARHEAP_ANYWHERE Link to(unsigned step, int number) const { return link(step, number, true); }
  FARHEAP_ANYWHERE Link from(unsigned step, int number) const { return link(step, number, false); }

 private:
  FARHEAP_ANYWHERE_OUTLINE Link link(unsigned step, int number, bool sends) const {
    const Topology& team = schedule.team;
    const HierarchicalSchedule::Step at = schedule.step(step);
    const int rail = schedule.own_rail(at.pass);
    if (rail < 0 || number >= schedule.groups_in(at.wave) || (at.wave == 0 && number == 0)) return {};
    const int other = sends ? schedule.group_ahead(at.wave, number) : schedule.group_behind(at.wave, number);
    return {team.group_starts[other] + schedule.server(other, at.pass, rail),
            schedule.slot_for(sends ? team.group : other, number),
            schedule.piece(at, sends == reduces ? other : team.group, rail).bytes};
  }
};

/// The messages within a group. In a reduce-scatter they go from every rank to the servers, and in an
/// all-gather the other way. They are always mapped, so their size is only said to be 1.
struct GroupRoutes {
  const HierarchicalSchedule& schedule;
  bool reduces;
  unsigned steps = schedule.steps();

  FARHEAP_ANYWHERE int fan_out() const { return schedule.team.size_of_group(schedule.team.group); }
  FARHEAP_ANYWHERE int fan_in() const { return fan_out(); }
  FARHEAP_ANYWHERE Link to(unsigned step, int place) const {
    const int own = schedule.team.place_in_group();
    return link(step, place, reduces ? place : own, own);
  }
  FARHEAP_ANYWHERE Link from(unsigned step, int place) const {
    return link(step, place, reduces ? schedule.team.place_in_group() : place, place);
  }

 private:
  FARHEAP_ANYWHERE_OUTLINE Link link(unsigned step, int other, int server, int slot) const {
    const Topology& team = schedule.team;
    const bool serves = schedule.rail_served_by(server, schedule.step(step).pass) >= 0;
    const bool exists = step < steps && other != team.place_in_group() && serves;
    return {team.group_starts[team.group] + other, slot, exists ? 1U : 0U};
  }
};

}  // namespace farheap::impl
