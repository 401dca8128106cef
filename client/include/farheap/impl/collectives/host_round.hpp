// A round through host memory, in which each rank sends a header, and perhaps data, to a few others. Any
// caller can take part, on any node. Every call starts with a round, in which the ranks compare their calls.
//
// Rounds alternate between two sets of slots. A rank that has started a round has finished with the one
// before, so its header tells the others that they may use that set again.
#pragma once

#include "farheap/impl/collectives/participant.hpp"

namespace farheap::impl {

/// Returns the number of levels of a team's tree. The first is within each group.
FARHEAP_ANYWHERE int tree_levels(const Topology& team) {
  int levels = 1;
  for (int reach = 1; reach < team.groups; reach *= kMaxFanOut) ++levels;
  return levels;
}

/// The slots that a rank has in each round.
struct RoundSlots {
  int inboxes;
  int outboxes;

  FARHEAP_ANYWHERE static RoundSlots of(const Topology& team) {
    if (team.is_flat()) return {team.size, team.size};
    return {tree_levels(team) * kMaxFanOut + 1, tree_levels(team) + 1};
  }
  /// Returns the size of a slot if both sets must fit into `bytes`.
  FARHEAP_ANYWHERE_OUTLINE unsigned slot_bytes(std::uint64_t bytes) const {
    return static_cast<unsigned>(bytes) / static_cast<unsigned>(2 * (inboxes + outboxes)) / 16 * 16;
  }
};

/// The other end of a message: a rank of the job, and the slot at whichever of the two receives it.
struct RoundLink {
  int rank;
  int slot;
};

/// Returns the sequence number of a round's headers. It is never 0, and differs from that of the last round
/// with the same slots.
FARHEAP_ANYWHERE std::uint64_t sequence_of(std::uint64_t round) {
  return (round / 2 % 4 + 1) << Header::kSequenceAt;
}

/// Whether `call` is the first word of a header of that round, or says that none will come.
FARHEAP_ANYWHERE bool is_of_round(std::uint64_t call, std::uint64_t round) {
  return (call ^ sequence_of(round)) >> Header::kSequenceAt == 0 || call == Header::kDeparted;
}

/// What a rank sends to one other.
struct RoundMessage {
  RoundLink to;
  const unsigned char* data;
  const unsigned char* staged;  ///< A copy of the data in a slot, if it has over 8 bytes and leaves the node.
  std::uint64_t bytes;
};

template <class Caller>
class HostRound {
 public:
  /// Enters the next round. With `uses_scratch`, the slots are those of the team's scratch in host memory.
  FARHEAP_INLINE HostRound(const Participant<Caller>& self, bool uses_scratch)
      : self_(self), slots_(RoundSlots::of(self.team)) {
    Workspace& workspace = *self.team.workspace;
    // One thread reads it for its group, because a GPU's reads of host memory take turns.
    number_ = self.caller.share(self.lane() == 0 ? load_relaxed(&workspace.rounds) + 1 : 0);
    if (self.lane() == 0) store_relaxed(&workspace.entered, number_);
    const TeamMemory& memory = self.team.memory;
    slot_bytes_ = slots_.slot_bytes(uses_scratch ? memory.sizes.host_round_bytes() : Workspace::kRoundBytes);
    data_ = (uses_scratch ? memory.host_scratch : workspace.round_data) +
            number_ % 2 * (slots_.inboxes + slots_.outboxes) * slot_bytes_;
  }

  FARHEAP_INLINE unsigned char* inbox(int slot) const { return data_ + std::uint64_t{slot_bytes_} * slot; }
  FARHEAP_INLINE unsigned char* outbox(int slot) const { return inbox(slots_.inboxes + slot); }

  /// Sends `header` with the messages `at(0)` to `at(count - 1)`, of at most `longest` bytes. The group must
  /// have been synchronised since it wrote the data, but need not have been since it staged it.
  template <class At>
  FARHEAP_INLINE bool send(Header header, int count, std::uint64_t longest, At at) const {
    if (longest > 0) {
      self_.copy_all(count, longest, [&](int i) {
        const RoundMessage message = at(i);
        unsigned char* to = self_.on_rank(inbox(message.to.slot), message.to.rank);
        return LocalCopy{to, message.data, to != nullptr ? message.bytes : 0};
      });
    }
    self_.caller.sync();
    header.call |= sequence_of(number_);
    bool ok = true;
    for (int i = self_.lane(); i < count && ok; i += self_.lanes()) ok = send_header(header, at(i));
    return self_.caller.all(ok);
  }

  /// Waits for a header from each of `at(0)` to `at(count - 1)`, and compares them with `own`. With
  /// `are_relayed`, the senders may themselves be waiting.
  template <class At>
  FARHEAP_INLINE Opening receive(Header own, int count, bool are_relayed, At at) const {
    HeaderTally tally{own};
    for (int i = self_.lane(); i < count && !tally.has_failed; i += self_.lanes())
      await_header(tally, at(i), are_relayed);
    if (self_.caller.all(tally.is_unanimous())) return {Status::opened, own.traits()};
    return tally.combine(self_.caller);
  }

  /// Ends the round. The group must not write its slots afterwards.
  FARHEAP_INLINE void leave() const {
    if (self_.lane() == 0) store_relaxed(&self_.team.workspace->rounds, number_);
    self_.caller.sync();
  }

 private:
  FARHEAP_INLINE Header* header_in(int slot) const {
    return &self_.team.workspace->headers[number_ % 2][slot];
  }

  /// The release pairs with the acquire in `await_header`.
  FARHEAP_INLINE bool send_header(Header header, const RoundMessage& message) const {
    Header* own_side = header_in(message.to.slot);
    if (Header* theirs = self_.on_rank(own_side, message.to.rank)) {
      if ((header.traits() & Traits::kSymmetric) != 0) store_relaxed(&theirs->places, header.places);
      store_release(&theirs->call, header.call);
      return true;
    }
    const bool is_immediate = message.bytes > 0 && message.bytes <= sizeof(std::uint64_t);
    const LocalCopy copy{inbox(message.to.slot), is_immediate ? message.data : message.staged, message.bytes};
    return self_.put_and_set(message.to.rank, copy, &own_side->call, header.call, !is_immediate);
  }

  FARHEAP_OUTLINE void await_header(HeaderTally& tally, RoundLink from, bool is_relayed) const {
    const Header* slot = header_in(from.slot);
    Fault fault = self_.timeout_fault(from.rank, number_, is_relayed);
    Header header{0, tally.own.places};
    tally.has_failed = !self_.await_rank(fault, [&] {
      header.call = load_acquire(&slot->call);
      return is_of_round(header.call, number_);
    });
    if (header.call == Header::kDeparted) {
      fault.kind = Fault::Kind::sync_peer_left;
      tally.has_failed = !fail(self_.context, fault);
    }
    if ((tally.traits & header.traits() & Traits::kSymmetric) != 0)
      header.places = load_relaxed(&slot->places);
    tally.add(header);
  }

  const Participant<Caller>& self_;
  RoundSlots slots_;
  std::uint64_t number_;
  unsigned slot_bytes_;
  unsigned char* data_;
};

}  // namespace farheap::impl
