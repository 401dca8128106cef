// The two halves of the hierarchical algorithm, which hierarchical_schedule.hpp lays out. Each has a stage
// within the group and a stage between groups, and works on a different step in each, so that copying,
// sending and reducing overlap.
#pragma once

#include "farheap/impl/collectives/hierarchical_schedule.hpp"

namespace farheap::impl {

/// The two FIFOs of a reduce-scatter or an all-gather. In an all-reduce, the two use the same memory in turn.
template <class Caller>
struct HierarchicalFifos {
  FARHEAP_INLINE HierarchicalFifos(const Participant<Caller>& self, const Channel& channel,
                                   const HierarchicalSchedule& schedule, bool reduces)
      : spare(channel.memory),
        local(self, channel, {schedule, reduces}, reduces ? 0 : 2, schedule.local_shape(self.team),
              spare + schedule.piece_bytes, schedule.piece_bytes),
        remote(self, channel, {schedule, reduces}, reduces ? 1 : 3,
               schedule.remote_shape(self.team, channel.depth),
               spare + (1 + schedule.local_shape(self.team).total_pieces()) * schedule.piece_bytes,
               schedule.piece_bytes),
        lag(self.team.groups > 1 ? channel.depth / 2 : 0) {}

  /// As `Fifo::reuse`.
  FARHEAP_INLINE bool reuse() { return local.reuse() && (lag == 0 || remote.reuse()); }

  unsigned char* spare;  ///< Room for one piece.
  Fifo<Caller, GroupRoutes> local;
  Fifo<Caller, RailRoutes> remote;
  unsigned lag;  ///< By how many steps receiving from other groups follows sending to them.
};

template <class Caller>
class ReduceScatter {
 public:
  /// `results` gets this rank's share, and stands for the offset `origin` in the source.
  FARHEAP_INLINE ReduceScatter(const Participant<Caller>& self, const Channel& channel,
                               const HierarchicalSchedule& schedule, unsigned char* results,
                               std::uint64_t origin)
      : self_(self),
        schedule_(schedule),
        fifos_(self, channel, schedule, true),
        results_(results),
        origin_(origin) {}

  FARHEAP_INLINE bool run(bool is_reused) {
    const bool has_rails = self_.team.groups > 1;
    if (is_reused && !fifos_.reuse()) return false;
    // A rank that is alone in its group has nobody to wait for, and should send at once.
    const unsigned local_lag = group_size() > 1 ? 1 : 0;
    const unsigned steps = schedule_.steps();
    for (unsigned turn = 0; turn < steps + local_lag + fifos_.lag; ++turn) {
      if (turn < steps && !send_to_servers(turn)) return false;
      if (const unsigned step = turn - local_lag; step < steps && !reduce_group(step)) return false;
      if (const unsigned step = turn - local_lag - fifos_.lag;
          has_rails && step < steps && !reduce_rail(step))
        return false;
    }
    return true;
  }

 private:
  using Step = HierarchicalSchedule::Step;

  FARHEAP_INLINE int group_size() const { return self_.team.size_of_group(self_.team.group); }
  FARHEAP_INLINE const unsigned char* source() const { return self_.call().source(); }
  FARHEAP_INLINE unsigned char* result_for(Span piece) const { return results_ + (piece.start - origin_); }
  /// Whether this rank's operand is its group's result as it is, so that it need not be copied.
  FARHEAP_INLINE bool is_own_partial() const {
    return group_size() == 1 && self_.team.groups > 1 && self_.is_source_plain() &&
           !self_.reduce_op(1, true, false).scales();
  }

  /// Gives each server of the group this rank's operands for its rail.
  FARHEAP_OUTLINE bool send_to_servers(unsigned step) {
    if (group_size() == 1 && self_.is_source_plain()) return true;
    if (!fifos_.local.acquire(step)) return false;
    const TeamTable& team = self_.team;
    const Step at = schedule_.step(step);
    const int groups = schedule_.groups_in(at.wave);
    const int first_rail =
        (team.place_in_group() + 1) % schedule_.rails();  // so that ranks do not crowd one link
    self_.read_source(schedule_.rails() * groups, schedule_.piece_bytes, [&](int i) {
      const int rail = around(i / groups, first_rail, schedule_.rails());
      const Link link{team.group_starts[team.group] + schedule_.server(team.group, at.pass, rail),
                      team.place_in_group(), 0};
      const Span piece = schedule_.piece(at, schedule_.group_ahead(at.wave, i % groups), rail);
      const bool stays = link.position == team.position && self_.is_source_plain();
      return LocalCopy{fifos_.local.place_for(step, 0, link) + i % groups * schedule_.piece_bytes,
                       source() + piece.start, stays ? 0 : piece.bytes};
    });
    return fifos_.local.post(step);
  }

  /// Reduces the group's operands for this rank's rail, and sends each result to the group of its owner.
  FARHEAP_OUTLINE bool reduce_group(unsigned step) {
    const TeamTable& team = self_.team;
    const bool has_rails = team.groups > 1;
    if (!fifos_.local.await(step) || (has_rails && !fifos_.remote.acquire(step))) return false;
    const Step at = schedule_.step(step);
    const int rail = schedule_.own_rail(at.pass);
    for (int number = 0; rail >= 0 && number < schedule_.groups_in(at.wave); ++number) {
      const Span piece = schedule_.piece(at, schedule_.group_ahead(at.wave, number), rail);
      const bool is_own = at.wave == 0 && number == 0;
      if (piece.bytes == 0 || (is_own && is_own_partial())) continue;
      unsigned char* to =
          !has_rails ? result_for(piece)
          : is_own   ? fifos_.remote.inbox(step, schedule_.slot_for(team.group, 0))
                     : fifos_.remote.place_for(step, number, RailRoutes{schedule_, true}.to(step, number));
      if (is_own_partial()) {
        self_.copy({to, source() + piece.start, piece.bytes});
        continue;
      }
      const unsigned char* operands[kMaxFanOut + 1];
      Reduction reduction;
      reduction.operands = operands;
      reduction.op = self_.reduce_op(group_size(), true, !has_rails);
      reduction.bytes = piece.bytes;
      FARHEAP_ROLLED
      for (int place = 0; place < group_size(); ++place)
        operands[place] = fifos_.local.inbox(step, place) + number * schedule_.piece_bytes;
      if (self_.is_source_plain()) operands[team.place_in_group()] = source() + piece.start;
      self_.reduce_into(to, reduction, fifos_.spare);
    }
    return (!has_rails || fifos_.remote.post(step)) && fifos_.local.release(step);
  }

  /// Reduces the groups' results for this rank's own piece. After the first wave, it adds to the result so
  /// far.
  FARHEAP_OUTLINE bool reduce_rail(unsigned step) {
    if (!fifos_.remote.await(step)) return false;
    const Step at = schedule_.step(step);
    const int rail = schedule_.own_rail(at.pass);
    const Span piece = rail >= 0 ? schedule_.piece(at, self_.team.group, rail) : Span{0, 0};
    if (piece.bytes > 0) {
      const int groups = schedule_.groups_in(at.wave);
      const bool is_last = at.wave == schedule_.waves() - 1;
      const unsigned char* operands[kMaxFanOut + 1];
      Reduction reduction;
      reduction.operands = operands;
      reduction.op = self_.reduce_op(at.wave == 0 ? groups : groups + 1, false, is_last);
      reduction.bytes = piece.bytes;
      FARHEAP_ROLLED
      for (int slot = 0; slot < groups; ++slot) operands[slot] = fifos_.remote.inbox(step, slot);
      operands[groups] = fifos_.spare;
      if (at.wave == 0 && is_own_partial())
        operands[schedule_.slot_for(self_.team.group, 0)] = source() + piece.start;
      self_.reduce_into(is_last ? result_for(piece) : fifos_.spare, reduction, fifos_.spare);
    }
    return fifos_.remote.release(step);
  }

  const Participant<Caller>& self_;
  const HierarchicalSchedule& schedule_;
  HierarchicalFifos<Caller> fifos_;
  unsigned char* results_;
  std::uint64_t origin_;
};

/// The destination must hold this rank's own share already.
template <class Caller>
class AllGather {
 public:
  FARHEAP_INLINE AllGather(const Participant<Caller>& self, const Channel& channel,
                           const HierarchicalSchedule& schedule)
      : self_(self), schedule_(schedule), fifos_(self, channel, schedule, false) {}

  FARHEAP_INLINE bool run(bool is_reused) {
    if (is_reused && !fifos_.reuse()) return false;
    const bool has_rails = self_.team.groups > 1;
    const bool has_group = self_.team.size_of_group(self_.team.group) > 1;
    const unsigned steps = schedule_.steps();
    for (unsigned turn = 0; turn < steps + fifos_.lag + 1; ++turn) {
      if (has_rails && turn < steps && !send_along_rail(turn)) return false;
      if (const unsigned step = turn - fifos_.lag; step < steps) {
        if (has_rails && !receive_from_rail(step)) return false;
        if (has_group && !send_to_group(step)) return false;
      }
      if (const unsigned step = turn - fifos_.lag - 1;
          has_group && step < steps && !receive_from_servers(step))
        return false;
    }
    return true;
  }

 private:
  using Step = HierarchicalSchedule::Step;

  FARHEAP_INLINE unsigned char* destination() const { return self_.call().destination(); }
  FARHEAP_INLINE Span piece_behind(Step at, int number, int rail) const {
    return schedule_.piece(at, schedule_.group_behind(at.wave, number), rail);
  }

  FARHEAP_OUTLINE bool send_along_rail(unsigned step) {
    if (!fifos_.remote.acquire(step)) return false;
    const Step at = schedule_.step(step);
    if (const int rail = schedule_.own_rail(at.pass); rail >= 0) {
      const Span piece = schedule_.piece(at, self_.team.group, rail);
      self_.copy_all(schedule_.groups_in(at.wave), piece.bytes, [&](int number) {
        const Link link = RailRoutes{schedule_, false}.to(step, number);
        return LocalCopy{fifos_.remote.place_for(step, number, link), destination() + piece.start,
                         link.bytes};
      });
    }
    return fifos_.remote.post(step);
  }

  FARHEAP_OUTLINE bool receive_from_rail(unsigned step) {
    if (!fifos_.remote.await(step)) return false;
    const Step at = schedule_.step(step);
    if (const int rail = schedule_.own_rail(at.pass); rail >= 0) {
      self_.copy_all(schedule_.groups_in(at.wave), schedule_.piece_bytes, [&](int number) {
        const Link link = RailRoutes{schedule_, false}.from(step, number);
        return LocalCopy{destination() + piece_behind(at, number, rail).start,
                         fifos_.remote.inbox(step, link.slot), link.bytes};
      });
    }
    return fifos_.remote.release(step);
  }

  FARHEAP_OUTLINE bool send_to_group(unsigned step) {
    if (!fifos_.local.acquire(step)) return false;
    const TeamTable& team = self_.team;
    const Step at = schedule_.step(step);
    if (const int rail = schedule_.own_rail(at.pass); rail >= 0) {
      const int groups = schedule_.groups_in(at.wave);
      const int size = team.size_of_group(team.group);
      self_.copy_all((size - 1) * groups, schedule_.piece_bytes, [&](int i) {
        const int place = around(team.place_in_group(), 1 + i / groups, size);
        const Link link{team.group_starts[team.group] + place, team.place_in_group(), 0};
        const Span piece = piece_behind(at, i % groups, rail);
        return LocalCopy{fifos_.local.place_for(step, 0, link) + i % groups * schedule_.piece_bytes,
                         destination() + piece.start, piece.bytes};
      });
    }
    return fifos_.local.post(step);
  }

  FARHEAP_OUTLINE bool receive_from_servers(unsigned step) {
    if (!fifos_.local.await(step)) return false;
    const TeamTable& team = self_.team;
    const Step at = schedule_.step(step);
    const int groups = schedule_.groups_in(at.wave);
    self_.copy_all(schedule_.rails() * groups, schedule_.piece_bytes, [&](int i) {
      const int server = schedule_.server(team.group, at.pass, i / groups);
      const Span piece = piece_behind(at, i % groups, i / groups);
      return LocalCopy{destination() + piece.start,
                       fifos_.local.inbox(step, server) + i % groups * schedule_.piece_bytes,
                       server == team.place_in_group() ? 0 : piece.bytes};
    });
    return fifos_.local.release(step);
  }

  const Participant<Caller>& self_;
  const HierarchicalSchedule& schedule_;
  HierarchicalFifos<Caller> fifos_;
};

}  // namespace farheap::impl
