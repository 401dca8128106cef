// The FIFOs through which the pipelined algorithms push data into other ranks' scratch.
//
// An algorithm is a number of steps, in each of which a rank sends to a few ranks and receives from a few. A
// FIFO has slots for several steps. The sender fills a slot at the receiver, and sets the slot's flag to the
// number of the step. When the receiver has emptied the slot, it gives a credit to whichever rank fills it
// next.
#pragma once

#include "farheap/impl/collectives/participant.hpp"

namespace farheap::impl {

/// A piece is at most this long, which is what a frame of the daemon holds.
inline constexpr std::uint64_t kLongestPiece = 256 << 10;

/// One of the equal shares of a team's scratch. Each channel moves its own part of every block, and is served
/// by one group of threads on each rank.
struct Channel {
  unsigned index;
  unsigned count;
  int depth;  ///< The steps for which a FIFO between groups has slots.
  ChannelFlags* flags;
  unsigned char* memory;
  std::uint64_t bytes;
  std::uint32_t steps = 0;  ///< How many steps the call has taken so far.

  /// Returns the size of a piece, if `pieces` must fit into `room`.
  FARHEAP_ANYWHERE_OUTLINE static std::uint64_t piece_bytes(std::uint64_t room, int pieces) {
    const std::uint64_t fitting = static_cast<unsigned>(room) / static_cast<unsigned>(pieces);
    const std::uint64_t unit = fitting >= 4096 ? 512 : 16;
    return fitting < kLongestPiece ? fitting / unit * unit : kLongestPiece;
  }
};

/// The other end of one message of a step. There is no message if it has no bytes.
struct Link {
  int position;
  int slot;  ///< At the receiver.
  std::uint64_t bytes;
};

/// Where a FIFO lies in its channel.
struct FifoShape {
  int depth;     ///< It is a power of two.
  int inboxes;   ///< For each step.
  int outboxes;  ///< For each step. Only a message to a rank that is not mapped needs one.
  int pieces;    ///< In each slot.

  FARHEAP_ANYWHERE int total_pieces() const { return depth * (inboxes + outboxes) * pieces; }
};

/// One thread sets a word on the rank at `position`. If that rank is not mapped, `copy` goes there first. The
/// release pairs with the acquire in `await_at_least`.
template <class Caller>
FARHEAP_OUTLINE bool set_word(const Participant<Caller>& self, std::uint32_t* word, std::uint32_t value,
                              int position, LocalCopy copy) {
  const int rank = self.team.rank_at(position);
  std::uint32_t* theirs = self.on_rank(word, rank);
  if (theirs == nullptr) return self.put_and_set(rank, copy, word, value, true);
  store_release(theirs, value);
  return true;
}

/// One thread waits for a word that the rank at `position` sets.
template <class Caller>
FARHEAP_OUTLINE bool await_at_least(const Participant<Caller>& self, const std::uint32_t* word,
                                    std::uint32_t value, int position) {
  return self.await_rank(self.timeout_fault(self.team.rank_at(position), 0, true),
                         [&] { return load_acquire(word) >= value; });
}

/// `Routes` has the methods `fan_out()` and `fan_in()`, which give the number of links of a step, and
/// `to(step, i)` and `from(step, i)`, which give those links. Steps past the last have no messages.
///
/// Every method is called by the whole group. One that returns a bool synchronises the group, and returns
/// false if the job has failed.
template <class Caller, class Routes>
class Fifo {
 public:
  /// `number` says which of the channel's sets of flags it uses.
  FARHEAP_INLINE Fifo(const Participant<Caller>& self, const Channel& channel, Routes routes, int number,
                      FifoShape shape, unsigned char* memory, std::uint64_t piece_bytes)
      : self_(self),
        routes_(routes),
        shape_(shape),
        memory_(memory),
        slot_bytes_(static_cast<unsigned>(piece_bytes) * shape.pieces),
        arrivals_(channel.flags->arrivals[number]),
        credits_(channel.flags->credits()),
        first_number_(channel.steps + 1) {}

  /// Call it first if the call has used the FIFO's memory before. The first steps then need credits too.
  FARHEAP_INLINE bool reuse() {
    is_reused_ = true;
    bool ok = true;
    for (int step = 0; step < shape_.depth && ok; ++step) {
      sent_[step] = load_producer_word(&self_.context.producer->reserved);
      ok = give_credits(step);
    }
    return ok;
  }

  FARHEAP_INLINE unsigned char* inbox(unsigned step, int slot) const {
    return memory_ +
           std::uint64_t{slot_bytes_} * (place_of(step) * (shape_.inboxes + shape_.outboxes) + slot);
  }
  FARHEAP_INLINE unsigned char* outbox(unsigned step, int number) const {
    return inbox(step, shape_.inboxes + number);
  }
  /// Returns where to write the message with this number: the receiver's inbox if that is mapped, and
  /// otherwise an outbox.
  FARHEAP_OUTLINE unsigned char* place_for(unsigned step, int number, Link link) const {
    unsigned char* theirs = self_.on_rank(inbox(step, link.slot), self_.team.rank_at(link.position));
    return theirs != nullptr ? theirs : outbox(step, number);
  }

  /// Waits until the messages of the step may be written.
  FARHEAP_INLINE bool acquire(unsigned step) const {
    if (step < static_cast<unsigned>(shape_.depth) && !is_reused_) return true;
    return on_each(routes_.fan_out(), [&](int i) {
      if (i == 0 && shape_.outboxes > 0 && !await_daemon<Caller>(self_.context, sent_[place_of(step)]))
        return false;
      const Link link = routes_.to(step, i);
      return link.bytes == 0 || await_number(credits_ + link.position, step, link);
    });
  }

  /// Hands over the messages of the step, which the group has written.
  FARHEAP_INLINE bool post(unsigned step) {
    self_.caller.sync();
    const bool ok = on_each(routes_.fan_out(), [&](int i) {
      const Link link = routes_.to(step, i);
      const LocalCopy copy{inbox(step, link.slot), outbox(step, i), link.bytes};
      return link.bytes == 0 || signal(arrival(step, link.slot), step, link, copy);
    });
    if (shape_.outboxes > 0) sent_[place_of(step)] = load_producer_word(&self_.context.producer->reserved);
    return ok;
  }

  /// Waits for the messages of the step.
  FARHEAP_INLINE bool await(unsigned step) const {
    return on_each(routes_.fan_in(), [&](int i) {
      const Link link = routes_.from(step, i);
      return link.bytes == 0 || await_number(arrival(step, link.slot), step, link);
    });
  }

  /// Gives back the inboxes of the step, which the group has read.
  FARHEAP_INLINE bool release(unsigned step) const {
    self_.caller.sync();
    return give_credits(step + shape_.depth);
  }

 private:
  FARHEAP_INLINE int place_of(unsigned step) const { return static_cast<int>(step) & (shape_.depth - 1); }
  FARHEAP_INLINE std::uint32_t* arrival(unsigned step, int slot) const {
    return arrivals_ + place_of(step) * kMaxFanOut + slot;
  }

  template <class Work>
  FARHEAP_INLINE bool on_each(int count, Work work) const {
    bool ok = true;
    for (int i = self_.lane(); i < count && ok; i += self_.lanes()) ok = work(i);
    return self_.caller.all(ok);
  }

  FARHEAP_OUTLINE bool give_credits(unsigned step) const {
    return on_each(routes_.fan_in(), [&](int i) {
      const Link link = routes_.from(step, i);
      return link.bytes == 0 || signal(credits_ + self_.team.position, step, link, {});
    });
  }

  FARHEAP_INLINE bool signal(std::uint32_t* word, unsigned step, Link link, LocalCopy copy) const {
    return set_word(self_, word, first_number_ + step, link.position, copy);
  }
  FARHEAP_INLINE bool await_number(const std::uint32_t* word, unsigned step, Link link) const {
    return await_at_least(self_, word, first_number_ + step, link.position);
  }

  const Participant<Caller>& self_;
  Routes routes_;
  FifoShape shape_;
  unsigned char* memory_;
  unsigned slot_bytes_;
  std::uint32_t* arrivals_;
  std::uint32_t* credits_;
  std::uint32_t first_number_;
  bool is_reused_ = false;
  Ticket sent_[kMaxDepth];  // Once one of these has completed, the daemon has read that step's outboxes.
};

}  // namespace farheap::impl
