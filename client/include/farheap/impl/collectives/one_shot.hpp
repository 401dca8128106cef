// The one-shot algorithm through host memory: every rank sends its header to all others, and its data with
// it. That takes one trip, one way. Without data it is the round with which a small team starts any call.
#pragma once

#include "farheap/impl/collectives/host_round.hpp"

namespace farheap::impl {

/// Returns the position of the other rank with this number. Ranks count from different places, so that they
/// do not all start with the same rank.
FARHEAP_ANYWHERE int other_position(const Topology& team, int number) {
  return around(team.position, 1 + number, team.size);
}

template <class Caller>
FARHEAP_INLINE Opening receive_from_all(const Participant<Caller>& self, const HostRound<Caller>& round,
                                        Header own) {
  return round.receive(own, self.team.size - 1, false, [&](int number) {
    const int position = other_position(self.team, number);
    return RoundLink{self.team.rank_at(position), position};
  });
}

/// Exchanges headers without data.
template <class Caller>
FARHEAP_INLINE Opening exchange_headers_with_all(const Participant<Caller>& self, Header own) {
  const TeamTable& team = self.team;
  const HostRound<Caller> round(self, false);
  const auto message = [&](int number) {
    return RoundMessage{{team.rank_at(other_position(team, number)), team.position}, nullptr, nullptr, 0};
  };
  if (!round.send(own, team.size - 1, 0, message)) return {Status::failed, 0};
  const Opening opening = receive_from_all(self, round, own);
  round.leave();
  return opening;
}

template <class Caller>
class OneShot {
 public:
  FARHEAP_INLINE explicit OneShot(const Participant<Caller>& self)
      : self_(self),
        call_(self.call()),
        round_(self, call_.bytes() > RoundSlots::of(self.team).slot_bytes(Workspace::kRoundBytes)) {}

  /// The call is done if every rank has sent its data.
  FARHEAP_INLINE Opening run(Header own) const {
    const TeamTable& team = self_.team;
    stage();
    const auto message = [&](int number) {
      const int position = other_position(team, number);
      const int index = team.members[position];
      const std::uint64_t bytes = call_.receivers().has(index) ? call_.bytes() : 0;
      return RoundMessage{{team.ranks[index], team.position}, block_for(index), staged_for(index), bytes};
    };
    if (!round_.send(own, team.size - 1, call_.bytes(), message)) return {Status::failed, 0};
    Opening opening = receive_from_all(self_, round_, own);
    if (opening.status == Status::opened && (opening.traits & Traits::kSentData) != 0) {
      opening.status = Status::done;
      call_.reduces() ? reduce_blocks() : copy_blocks();
    }
    round_.leave();
    return opening;
  }

 private:
  FARHEAP_INLINE unsigned char* staged_for(int index) const {
    return round_.outbox(call_.scatters() ? index : 0);
  }
  FARHEAP_INLINE const unsigned char* block_for(int index) const {
    return self_.is_source_plain() ? call_.block_for(index) : staged_for(index);
  }
  FARHEAP_INLINE const unsigned char* block_at(int position) const {
    return position == self_.team.position ? block_for(self_.team.index) : round_.inbox(position);
  }

  /// Copies into outboxes what the daemon must read, and what this rank cannot read in the source.
  FARHEAP_INLINE void stage() const {
    const TeamTable& team = self_.team;
    const bool is_plain = self_.is_source_plain();
    const bool needs_daemon = team.nodes > 1 && call_.bytes() > sizeof(std::uint64_t);
    if (call_.receivers().count == 0 || (is_plain && !needs_daemon)) return;
    self_.read_source(call_.scatters() ? team.size : 1, call_.bytes(), [&](int index) {
      const bool is_needed = !is_plain || !call_.scatters() || !is_on_node(self_.context, team.ranks[index]);
      return LocalCopy{staged_for(index), call_.block_for(index), is_needed ? call_.bytes() : 0};
    });
    if (!is_plain) self_.caller.sync();
  }

  FARHEAP_INLINE void copy_blocks() const {
    const RankRange senders = call_.senders();
    self_.copy_all(senders.count, call_.bytes(), [&](int number) {
      const int index = senders.first + number;
      return LocalCopy{call_.block_from(index), block_at(self_.team.positions[index]), call_.bytes()};
    });
  }

  FARHEAP_INLINE void reduce_blocks() const {
    const TeamTable& team = self_.team;
    if (call_.senders().count == 0) return;
    const unsigned char* operands[kMaxFanOut];
    Reduction reduction;
    reduction.operands = operands;
    reduction.op = self_.reduce_op(team.size, true, true);
    reduction.bytes = call_.bytes();
    // Groups of one rank change nothing, unless each is scaled.
    const bool has_groups = team.groups > 1 && (team.largest_group > 1 || reduction.op.scales());
    FARHEAP_ROLLED
    for (int group = 1; has_groups && group <= team.groups; ++group)
      reduction.op.group_ends |= 1U << (team.group_starts[group] - 1);
    FARHEAP_ROLLED
    for (int position = 0; position < team.size; ++position) operands[position] = block_at(position);
    self_.reduce_into(call_.destination(), reduction, round_.inbox(team.position));
  }

  const Participant<Caller>& self_;
  Call call_;
  HostRound<Caller> round_;
};

template <class Caller>
FARHEAP_OUTLINE Opening run_one_shot(const Participant<Caller>& self, Header own) {
  return OneShot<Caller>(self).run(own);
}

}  // namespace farheap::impl
