// Divides a team's scratch into channels, and runs a pipelined algorithm on one of them.
#pragma once

#include "farheap/impl/collectives/chain.hpp"
#include "farheap/impl/collectives/hierarchical.hpp"
#include "farheap/impl/collectives/pairwise.hpp"
#include "farheap/impl/collectives/selection.hpp"

namespace farheap::impl {

/// Between nodes, a call of up to this size goes through host memory, where the daemon needs no driver call.
inline constexpr std::uint64_t kLongestThroughHost = 1 << 20;

/// Returns how many pieces a channel must have room for. A rooted reduction's FIFOs get only half of it.
FARHEAP_ANYWHERE int hierarchical_pieces(const Call& call, int depth) {
  return (call.is(FARHEAP_REDUCE) ? 2 : 1) * HierarchicalSchedule::total_pieces(call.team, depth);
}

/// Returns the channel with this index of a call. If the index is not below its `count`, it has no work.
/// `traits` are those that all ranks have announced.
FARHEAP_ANYWHERE_OUTLINE Channel find_channel(const TeamTable& team, const farheap_collective& arguments,
                                              Algorithm algorithm, unsigned traits, unsigned index) {
  const Call call{team, arguments};
  const TeamMemory& memory = team.memory;
  const bool has_host = (traits & Traits::kHostScratch) != 0;
  const bool prefers_host =
      has_host && team.nodes > 1 && !call.is_uneven() &&
      call.bytes() * (call.scatters() || call.gathers() ? team.size : 1) <= kLongestThroughHost;
  const bool on_gpu = (traits & Traits::kGpuScratch) != 0 && !prefers_host;
  if (!on_gpu && !has_host)
    return {index,
            1,
            2,
            reinterpret_cast<ChannelFlags*>(team.workspace + 1),
            team.workspace->fifos,
            Workspace::kFifoBytes};

  unsigned char* flags =
      on_gpu ? memory.gpu_scratch + (team.allows_gpu_rounds() ? memory.sizes.gpu_round_bytes() : 0)
             : memory.host_scratch + memory.sizes.host_round_bytes();
  const unsigned char* end =
      on_gpu ? memory.gpu_scratch + memory.sizes.gpu() : memory.host_scratch + memory.sizes.host;
  const std::uint64_t flag_bytes = ChannelFlags::bytes_for(team.size);
  unsigned char* fifos = flags + Traits::kMostChannels * flag_bytes;
  const auto room = static_cast<unsigned>(end - fifos);

  // More channels would make the pieces too short to be worth their flags, or the daemon's calls to the
  // driver.
  const unsigned shortest_piece = team.nodes == 1 ? 16 << 10 : on_gpu ? kLongestPiece : 64 << 10;
  const int pieces = algorithm == Algorithm::hierarchical ? hierarchical_pieces(call, kMaxDepth)
                     : algorithm == Algorithm::chain
                         ? ChainRoutes::shape(team, kMaxDepth).total_pieces()
                         : PairwiseRoutes<CallBlocks>::shape(team, kMaxDepth).total_pieces() + 1;
  const unsigned most = room / shortest_piece / static_cast<unsigned>(pieces);
  const unsigned count = most < 1 ? 1 : most < Traits::channels(traits) ? most : Traits::channels(traits);
  const unsigned bytes = room / count / 2048 * 2048;
  return {index,
          count,
          kMaxDepth,
          reinterpret_cast<ChannelFlags*>(flags + index * flag_bytes),
          fifos + std::uint64_t{index} * bytes,
          bytes};
}

/// Returns the schedule of the hierarchical algorithm for one channel of a call.
FARHEAP_ANYWHERE HierarchicalSchedule schedule_for(const Call& call, const Channel& channel) {
  const int pieces = hierarchical_pieces(call, channel.depth);
  return {call.team,     call.bytes(),  call.is(FARHEAP_ALL_REDUCE, FARHEAP_REDUCE),
          channel.index, channel.count, Channel::piece_bytes(channel.bytes, pieces)};
}

/// The results of one window of a rooted reduction, which go from their owners' scratch to the root.
struct ResultBlocks {
  const HierarchicalSchedule& schedule;
  int root;  ///< Its position.

  FARHEAP_ANYWHERE_OUTLINE Span share_at(int position) const {
    const int group = schedule.team.group_at(position);
    return schedule.share_of(group, position - schedule.team.group_starts[group]);
  }
  FARHEAP_ANYWHERE Span sent(int position) const {
    return {0, position == root ? schedule.own_share().bytes : 0};
  }
  FARHEAP_ANYWHERE Span received(int position) const {
    return schedule.team.position == root ? share_at(position) : Span{0, 0};
  }
  FARHEAP_ANYWHERE std::uint64_t longest() const { return schedule.longest_share(); }
};

/// Gathers the results of the schedule's window, which are in the last quarter of the channel.
template <class Caller>
FARHEAP_OUTLINE bool gather_results(const Participant<Caller>& self, Channel& channel,
                                    const HierarchicalSchedule& schedule) {
  const std::uint64_t quarter = channel.bytes / 4;
  ResultBlocks blocks{schedule, self.team.positions[self.arguments.root]};
  const PairwiseMemory memory{channel.memory + 2 * quarter, quarter, schedule.window.start > 0};
  return self.caller.all(exchange_pairwise(self, channel, memory, memory.start + quarter, blocks));
}

template <class Caller>
FARHEAP_OUTLINE bool gather_shares(const Participant<Caller>& self, const Channel& channel,
                                   const HierarchicalSchedule& schedule) {
  return AllGather<Caller>(self, channel, schedule).run(self.call().reduces());
}

/// Ends a channel's part in a call. Every flag and credit that was sent has been waited for, and the next
/// call sends none before its round, so the flags can be cleared.
template <class Caller>
FARHEAP_OUTLINE bool finish_channel(const Participant<Caller>& self, const Channel& channel) {
  auto* words = reinterpret_cast<std::uint64_t*>(channel.flags);
  FARHEAP_ROLLED
  for (std::uint64_t i = self.caller.lane(); 8 * i < ChannelFlags::bytes_for(self.team.size);
       i += self.caller.lanes())
    words[i] = 0;
  self.caller.sync();
  if (self.lane() == 0) fence_system();
  self.caller.sync();
  return true;
}

// Each of the next three runs the channel with this index, if the call has one.

/// An all-reduce is a reduce-scatter and an all-gather. A rooted reduction is a reduce-scatter and a gather.
/// Only its root has a destination, so its results wait in a quarter of the channel, and a long call takes
/// several turns.
template <class Caller>
FARHEAP_OUTLINE bool run_hierarchical(const Participant<Caller>& self, unsigned traits, unsigned index) {
  const Call call = self.call();
  Channel channel = find_channel(self.team, self.arguments, Algorithm::hierarchical, traits, index);
  if (index >= channel.count) return true;
  HierarchicalSchedule schedule = schedule_for(call, channel);
  const bool is_rooted = call.is(FARHEAP_REDUCE);
  const std::uint64_t quarter = channel.bytes / 4;
  const std::uint64_t longest = schedule.longest_share();
  const std::uint64_t own_block = call.is(FARHEAP_ALL_REDUCE) ? 0 : self.team.index * call.bytes();

  FARHEAP_ROLLED
  for (std::uint64_t start = 0; call.reduces() && start < longest; start += schedule.window.bytes) {
    if (is_rooted) schedule.window = {start, quarter};
    unsigned char* results = is_rooted ? channel.memory + 3 * quarter : call.destination();
    const std::uint64_t origin = is_rooted ? schedule.own_share().start : own_block;
    if (!ReduceScatter<Caller>(self, channel, schedule, results, origin).run(start > 0)) return false;
    channel.steps += schedule.steps();
    if (!is_rooted) break;
    if (!gather_results(self, channel, schedule)) return false;
  }
  if (call.is(FARHEAP_ALL_GATHER)) {
    const Span own = schedule.own_share();
    self.copy({call.destination() + own.start, call.source() + (own.start - own_block), own.bytes});
    self.caller.sync();
  }
  if (call.is(FARHEAP_ALL_GATHER, FARHEAP_ALL_REDUCE) && !gather_shares(self, channel, schedule))
    return false;
  return finish_channel(self, channel);
}

template <class Caller>
FARHEAP_OUTLINE bool run_chain(const Participant<Caller>& self, unsigned traits, unsigned index) {
  const Channel channel = find_channel(self.team, self.arguments, Algorithm::chain, traits, index);
  return index >= channel.count || (broadcast_by_chain(self, channel) && finish_channel(self, channel));
}

template <class Caller>
FARHEAP_OUTLINE bool run_pairwise(const Participant<Caller>& self, unsigned traits, unsigned index) {
  Channel channel = find_channel(self.team, self.arguments, Algorithm::pairwise, traits, index);
  if (index >= channel.count) return true;
  CallBlocks blocks{self.call(), channel.index, channel.count};
  return exchange_pairwise(self, channel, {channel.memory, channel.bytes, false}, self.call().source(),
                           blocks) &&
         finish_channel(self, channel);
}

}  // namespace farheap::impl
