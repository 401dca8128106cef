// The pipelined broadcast. Each group has a leader, which receives each piece once, and passes it on to the
// next groups. The ranks of its own group all read the piece from the leader's scratch, at the same time. A
// few groups form a chain, so that no node sends more than it receives. More form a binary tree.
#pragma once

#include "farheap/impl/collectives/fifo.hpp"

namespace farheap::impl {

struct ChainRoutes {
  static constexpr int kLongestChain = 8;
  /// The first links of a step go to other groups.
  static constexpr int kGroupLinks = 2;

  const Topology& team;
  int root;  ///< Its position.
  Span share;
  std::uint64_t piece_bytes;
  int root_group = team.group_at(root);

  /// The last outbox is the one that the leader's own group reads.
  FARHEAP_ANYWHERE static FifoShape shape(const Topology& team, int depth) {
    const int next_groups = team.groups == 1 ? 0 : team.groups <= kLongestChain ? 1 : kGroupLinks;
    return {depth, 1, next_groups + 1, 1};
  }

  FARHEAP_ANYWHERE bool is_leader() const { return leader(distance()) == team.position; }
  FARHEAP_ANYWHERE int fan_out() const {
    return is_leader() ? kGroupLinks + team.size_of_group(team.group) : 0;
  }
  FARHEAP_ANYWHERE int fan_in() const { return team.position == root ? 0 : 1; }
  FARHEAP_ANYWHERE unsigned steps() const {
    return static_cast<unsigned>(divide_up(share.bytes, piece_bytes));
  }
  FARHEAP_ANYWHERE Span piece(unsigned step) const { return share.window(step * piece_bytes, piece_bytes); }

  FARHEAP_ANYWHERE_OUTLINE Link to(unsigned step, int number) const {
    if (number >= kGroupLinks) {
      const int position = team.group_starts[team.group] + number - kGroupLinks;
      return {position, 0, position != team.position ? piece(step).bytes : 0};
    }
    const int next = branches() * distance() + 1 + number;
    return number < branches() && next < team.groups ? Link{leader(next), 0, piece(step).bytes} : Link{};
  }
  FARHEAP_ANYWHERE_OUTLINE Link from(unsigned step, int /*number*/) const {
    return {leader(is_leader() ? (distance() - 1) >> (branches() - 1) : distance()), 0, piece(step).bytes};
  }

 private:
  FARHEAP_ANYWHERE int branches() const { return team.groups <= kLongestChain ? 1 : kGroupLinks; }
  /// How many groups this rank's is ahead of the root's.
  FARHEAP_ANYWHERE int distance() const { return around(team.group, -root_group, team.groups); }
  FARHEAP_ANYWHERE int leader(int groups_ahead) const {
    return groups_ahead == 0 ? root : team.group_starts[around(root_group, groups_ahead, team.groups)];
  }
};

template <class Caller>
FARHEAP_INLINE bool broadcast_by_chain(const Participant<Caller>& self, const Channel& channel) {
  const Call call = self.call();
  const FifoShape shape = ChainRoutes::shape(self.team, channel.depth);
  const ChainRoutes routes{self.team, self.team.positions[self.arguments.root],
                           Span{0, call.bytes()}.part(channel.index, channel.count),
                           Channel::piece_bytes(channel.bytes, shape.total_pieces())};
  Fifo<Caller, ChainRoutes> fifo(self, channel, routes, 0, shape, channel.memory, routes.piece_bytes);
  const bool is_root = routes.fan_in() == 0;
  const bool is_leader = routes.is_leader();
  const bool has_readers = self.team.size_of_group(self.team.group) > 1;
  const unsigned steps = routes.steps();
  for (unsigned step = 0; step < steps; ++step) {
    const Span piece = routes.piece(step);
    unsigned char* own = call.destination() + piece.start;
    unsigned char* for_group = fifo.outbox(step, shape.outboxes - 1);
    if (!is_root) {
      if (!fifo.await(step)) return false;
      const int sender = self.team.rank_at(routes.from(step, 0).position);
      self.copy({own, is_leader ? fifo.inbox(step, 0) : self.on_rank(for_group, sender), piece.bytes});
      if (!fifo.release(step)) return false;
    }
    if (!is_leader) continue;
    const unsigned char* data = is_root ? call.source() + piece.start : own;
    if (!fifo.acquire(step)) return false;
    self.copy_all(shape.outboxes, ~std::uint64_t{0}, [&](int i) {
      if (i == shape.outboxes - 1) return LocalCopy{for_group, data, has_readers ? piece.bytes : 0};
      const Link link = routes.to(step, i);
      return LocalCopy{fifo.place_for(step, i, link), data, link.bytes};
    });
    if (!fifo.post(step)) return false;
    self.copy({own, data, piece.bytes});
  }
  return true;
}

}  // namespace farheap::impl
