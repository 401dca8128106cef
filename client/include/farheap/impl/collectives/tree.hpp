// The tree algorithm, for teams of more than `kMaxFanOut` ranks. Headers and data go up to the team's first
// position and down again, which takes two steps for each level. Without data it is the round with which such
// a team starts any call.
//
// The tree always reduces. To move data, each rank fills a vector with zeros around its own part, and the
// vectors are combined by bitwise OR.
#pragma once

#include "farheap/impl/collectives/host_round.hpp"
#include "farheap/impl/collectives/selection.hpp"

namespace farheap::impl {

/// A rank's place in the tree. At level 0 the first rank of each group leads the group. At each further
/// level, one of up to `kMaxFanOut` leaders of the level below leads them all. A leader is its own child
/// number 0.
struct TreeSchedule {
  const Topology& team;

  /// Returns the groups from one child of this level to the next.
  FARHEAP_ANYWHERE static int stride(int level) { return 1 << 4 * (level - 1); }
  /// Returns which child of its leader this rank is, at a level that it takes part in.
  FARHEAP_ANYWHERE int child_number(int level) const {
    return level == 0 ? team.place_in_group() : (team.group >> 4 * (level - 1)) % kMaxFanOut;
  }
  /// Returns how many levels this rank leads. Unless that is all of them, it is a child at the next.
  FARHEAP_ANYWHERE_OUTLINE int levels_led() const {
    int level = 0;
    while (level < tree_levels(team) && child_number(level) == 0) ++level;
    return level;
  }
  /// Returns how many children this rank has at a level that it leads.
  FARHEAP_ANYWHERE_OUTLINE int children(int level) const {
    if (level == 0) return team.size_of_group(team.group);
    const int count = (team.groups - team.group + stride(level) - 1) / stride(level);
    return count < kMaxFanOut ? count : kMaxFanOut;
  }
  /// Returns the position of a child of this rank's leader at that level.
  FARHEAP_ANYWHERE_OUTLINE int position_of(int level, int child) const {
    const int distance = child - child_number(level);
    return level == 0 ? team.position + distance : team.group_starts[team.group + distance * stride(level)];
  }

  FARHEAP_ANYWHERE static int upward_slot(int level, int child) { return 1 + level * kMaxFanOut + child; }
  static constexpr int kDownwardSlot = 0;
};

static_assert(kMaxFanOut == 1 << 4);

/// One round of the tree. Its steps are not inlined and keep their state in memory, because their registers
/// would add to those of every kernel that has a barrier.
template <class Caller>
class TreeRound {
 public:
  FARHEAP_INLINE TreeRound(const Participant<Caller>& self, const HostRound<Caller>& round, Header own,
                           std::uint64_t bytes)
      : self_(self),
        round_(round),
        digest_(own.call & Header::kDigestMask),
        bytes_(bytes),
        opening_{(own.call & Header::kMismatch) != 0 ? Status::mismatch : Status::opened, own.traits()} {}

  /// `combine(level, children)` makes outbox `level + 1` from outbox `level` and the children's inboxes. The
  /// result ends up in the downward inbox. Without `kHasData`, only headers travel.
  template <bool kHasData, class Combine>
  FARHEAP_INLINE Opening run(Combine combine) {
    for (led_ = tree().levels_led(); level_ < led_; ++level_) {
      if (!receive(tree().children(level_) - 1)) return opening_;
      if (kHasData && data_bytes() > 0) combine(level_, tree().children(level_));
      self_.caller.sync();
    }
    if (led_ < tree_levels(self_.team)) {
      if (!send<kHasData>(1) || !receive(1)) return opening_;
    } else if (kHasData && data_bytes() > 0) {
      self_.copy({round_.inbox(TreeSchedule::kDownwardSlot), round_.outbox(led_), bytes_});
      self_.caller.sync();
    }
    while (--level_ >= 0) {
      if (!send<kHasData>(tree().children(level_) - 1)) break;
    }
    return opening_;
  }

 private:
  FARHEAP_INLINE TreeSchedule tree() const { return {self_.team}; }
  FARHEAP_INLINE std::uint64_t data_bytes() const {
    return (opening_.traits & Traits::kSentData) != 0 ? bytes_ : 0;
  }
  FARHEAP_INLINE Header header() const {
    const std::uint64_t verdict = opening_.status == Status::mismatch ? Header::kMismatch : 0;
    return {digest_ | bits(opening_.traits, Header::kTraitsAt) | verdict, 0};
  }

  /// Returns the link with this rank's other children at a level that it leads, or else with its leader.
  FARHEAP_OUTLINE RoundLink link(int number, bool is_sent) const {
    const bool leads = level_ < led_;
    const int rank = self_.team.rank_at(tree().position_of(level_, leads ? number + 1 : 0));
    if (leads == is_sent) return {rank, TreeSchedule::kDownwardSlot};
    return {rank, TreeSchedule::upward_slot(level_, leads ? number + 1 : tree().child_number(level_))};
  }

  // These two return false if the job has failed.
  FARHEAP_OUTLINE bool receive(int count) {
    const bool are_relayed = level_ > 0 || led_ == 0;
    opening_ = round_.receive(header(), count, are_relayed, [&](int i) { return link(i, false); });
    return opening_.status != Status::failed;
  }
  template <bool kHasData>
  FARHEAP_OUTLINE bool send(int count) {
    const auto message = [&](int i) {
      if (!kHasData) return RoundMessage{link(i, true), nullptr, nullptr, 0};
      const unsigned char* data =
          level_ < led_ ? round_.inbox(TreeSchedule::kDownwardSlot) : round_.outbox(led_);
      return RoundMessage{link(i, true), data, data, data_bytes()};
    };
    if (round_.send(header(), count, kHasData ? data_bytes() : 0, message)) return true;
    opening_ = {Status::failed, 0};
    return false;
  }

  const Participant<Caller>& self_;
  const HostRound<Caller>& round_;
  std::uint64_t digest_;
  std::uint64_t bytes_;
  Opening opening_;
  int led_ = 0;
  int level_ = 0;
};

/// Exchanges headers without data.
template <class Caller>
FARHEAP_INLINE Opening exchange_headers_by_tree(const Participant<Caller>& self, Header own) {
  const HostRound<Caller> round(self, false);
  const Opening opening = TreeRound<Caller>(self, round, own, 0).template run<false>([](int, int) {});
  round.leave();
  return opening;
}

/// Carries one window of the vector up and down the tree.
template <class Caller>
class TreeWindow {
 public:
  FARHEAP_INLINE TreeWindow(const Participant<Caller>& self, Span window, bool uses_scratch)
      : self_(self), call_(self.call()), window_(window), round_(self, uses_scratch) {}

  FARHEAP_INLINE Opening run(Header own) const {
    if ((own.traits() & Traits::kSentData) != 0) contribute();
    const auto combine = [&](int level, int children) { combine_children(level, children); };
    const Opening opening = TreeRound<Caller>(self_, round_, own, window_.bytes).template run<true>(combine);
    if ((opening.traits & Traits::kSentData) != 0 && call_.senders().count > 0) {
      const Span wanted{call_.scatters() ? self_.team.index * call_.bytes() : 0, call_.destination_bytes()};
      const Span part = within_window(wanted);
      const unsigned char* result = round_.inbox(TreeSchedule::kDownwardSlot);
      self_.copy({call_.destination() + (part.start - wanted.start), result + (part.start - window_.start),
                  part.bytes});
    }
    round_.leave();
    return opening;
  }

 private:
  FARHEAP_INLINE Span within_window(Span span) const {
    const std::uint64_t start = span.start > window_.start ? span.start : window_.start;
    const std::uint64_t window_end = window_.start + window_.bytes;
    const std::uint64_t end = span.start + span.bytes < window_end ? span.start + span.bytes : window_end;
    return {start, end > start ? end - start : 0};
  }

  FARHEAP_INLINE void contribute() const {
    unsigned char* vector = round_.outbox(0);
    if (!call_.reduces()) {
      FARHEAP_ROLLED
      for (std::uint64_t i = self_.caller.lane(); 8 * i < window_.bytes; i += self_.caller.lanes())
        reinterpret_cast<std::uint64_t*>(vector)[i] = 0;
      self_.caller.sync();
    }
    const Span own{call_.gathers() ? self_.team.index * call_.bytes() : 0,
                   call_.receivers().count > 0 ? call_.source_bytes() : 0};
    const Span part = within_window(own);
    const LocalCopy copy{vector + (part.start - window_.start), call_.source() + (part.start - own.start),
                         part.bytes};
    self_.read_source(1, part.bytes, [&](int) { return copy; });
    self_.caller.sync();
  }

  FARHEAP_INLINE void combine_children(int level, int children) const {
    const unsigned char* operands[kMaxFanOut];
    Reduction reduction;
    reduction.operands = operands;
    reduction.op = {FARHEAP_UINT8, FARHEAP_OR, children, 0, 1, 1};
    if (call_.reduces())
      reduction.op = self_.reduce_op(children, level == 0, level == tree_levels(self_.team) - 1);
    reduction.bytes = window_.bytes;
    operands[0] = round_.outbox(level);
    FARHEAP_ROLLED
    for (int child = 1; child < children; ++child)
      operands[child] = round_.inbox(TreeSchedule::upward_slot(level, child));
    self_.reduce_into(round_.outbox(level + 1), reduction);
  }

  const Participant<Caller>& self_;
  Call call_;
  Span window_;
  HostRound<Caller> round_;
};

/// A vector that is longer than a slot takes several rounds. If some rank turns out to have no scratch, all
/// start again with the slots of the workspace.
template <class Caller>
FARHEAP_OUTLINE Opening run_tree(const Participant<Caller>& self, Header own) {
  constexpr std::uint64_t kSentData = bits(Traits::kSentData, Header::kTraitsAt);
  const RoundSlots slots = RoundSlots::of(self.team);
  const Span vector{0, tree_bytes(self.call())};
  bool uses_scratch = vector.bytes > slots.slot_bytes(Workspace::kRoundBytes);
  for (std::uint64_t done = 0; done < vector.bytes;) {
    const bool can_send = !uses_scratch || (own.traits() & Traits::kHostScratch) != 0;
    const std::uint64_t room =
        uses_scratch ? self.team.memory.sizes.host_round_bytes() : Workspace::kRoundBytes;
    const Span window = vector.window(done, slots.slot_bytes(room));
    const Opening opening = TreeWindow<Caller>(self, window, uses_scratch && can_send)
                                .run({own.call | (can_send ? kSentData : 0), 0});
    if (opening.status != Status::opened) return opening;
    if ((opening.traits & Traits::kSentData) != 0) {
      done += window.bytes;
    } else {
      uses_scratch = false;
    }
  }
  return {Status::done, 0};
}

}  // namespace farheap::impl
