// The pairwise algorithm, in which each rank sends a block of its own to each other rank. A step moves a
// piece of the blocks for up to `kMaxFanOut` ranks ahead of this one, and from as many behind it.
#pragma once

#include "farheap/impl/collectives/fifo.hpp"

namespace farheap::impl {

/// `Blocks` has the methods `sent(position)` and `received(position)`, which return what one channel moves of
/// the source and of the destination, and `longest()`, which is at least as long as all of those.
template <class Blocks>
struct PairwiseRoutes {
  const Topology& team;
  Blocks& blocks;
  std::uint64_t piece_bytes;

  FARHEAP_ANYWHERE static FifoShape shape(const Topology& team, int depth) {
    const int width = team.size - 1 < kMaxFanOut ? team.size - 1 : kMaxFanOut;
    return {team.nodes > 1 ? depth : 2, width, team.nodes > 1 ? width : 0, 1};
  }

  FARHEAP_ANYWHERE int fan_out() const { return shape(team, 0).inboxes; }
  FARHEAP_ANYWHERE int fan_in() const { return fan_out(); }
  FARHEAP_ANYWHERE unsigned waves() const { return (team.size - 1 + kMaxFanOut - 1) / kMaxFanOut; }
  FARHEAP_ANYWHERE unsigned steps() const {
    return static_cast<unsigned>(divide_up(blocks.longest(), piece_bytes)) * waves();
  }

  /// What this rank sends or receives through one link of a step, and the position of the other rank.
  struct Piece {
    int position;
    Span span;
  };
  FARHEAP_ANYWHERE_OUTLINE Piece piece(unsigned step, int number, bool sends) const {
    const int distance = static_cast<int>(step % waves()) * kMaxFanOut + number + 1;
    if (distance >= team.size) return {};
    const int position = around(team.position, sends ? distance : -distance, team.size);
    const Span block = sends ? blocks.sent(position) : blocks.received(position);
    return {position, block.window(step / waves() * piece_bytes, piece_bytes)};
  }

  FARHEAP_ANYWHERE Link to(unsigned step, int number) const {
    return link(piece(step, number, true), number);
  }
  FARHEAP_ANYWHERE Link from(unsigned step, int number) const {
    return link(piece(step, number, false), number);
  }
  FARHEAP_ANYWHERE static Link link(Piece piece, int number) {
    return {piece.position, number, piece.span.bytes};
  }
};

/// The part of a channel that an exchange uses.
struct PairwiseMemory {
  unsigned char* start;
  std::uint64_t bytes;
  bool is_reused;
};

template <class Caller, class Blocks>
FARHEAP_INLINE bool exchange_pairwise(const Participant<Caller>& self, Channel& channel,
                                      PairwiseMemory memory, const unsigned char* source, Blocks& blocks) {
  using Routes = PairwiseRoutes<Blocks>;
  unsigned char* destination = self.call().destination();
  const Span own = blocks.sent(self.team.position);
  const LocalCopy own_block{destination + blocks.received(self.team.position).start, source + own.start,
                            own.bytes};
  if (self.team.size == 1) {
    self.copy(own_block);
    return true;
  }
  const FifoShape shape = Routes::shape(self.team, channel.depth);
  const Routes routes{self.team, blocks, Channel::piece_bytes(memory.bytes, shape.total_pieces())};
  Fifo<Caller, Routes> fifo(self, channel, routes, 2, shape, memory.start, routes.piece_bytes);
  if (memory.is_reused && !fifo.reuse()) return false;

  const unsigned steps = routes.steps();
  const unsigned lag = shape.depth / 2;
  for (unsigned turn = 0; turn < steps + lag; ++turn) {
    if (turn < steps) {
      if (!fifo.acquire(turn)) return false;
      self.copy_all(routes.fan_out(), routes.piece_bytes, [&](int i) {
        const typename Routes::Piece piece = routes.piece(turn, i, true);
        return LocalCopy{fifo.place_for(turn, i, Routes::link(piece, i)), source + piece.span.start,
                         piece.span.bytes};
      });
      if (!fifo.post(turn)) return false;
    }
    if (turn == lag - 1) self.copy(own_block);  // while the first pieces travel
    if (const unsigned step = turn - lag; step < steps) {
      if (!fifo.await(step)) return false;
      self.copy_all(routes.fan_in(), routes.piece_bytes, [&](int i) {
        const Span piece = routes.piece(step, i, false).span;
        return LocalCopy{destination + piece.start, fifo.inbox(step, i), piece.bytes};
      });
      if (!fifo.release(step)) return false;
    }
  }
  channel.steps += steps;
  return true;
}

/// Finds the blocks in a buffer where they lie one after another, from an array of their lengths. It is quick
/// when each block is near the one before.
class BlockFinder {
 public:
  FARHEAP_ANYWHERE BlockFinder(const std::size_t* counts, std::uint64_t element_bytes)
      : counts_(counts), element_bytes_(element_bytes) {}

  FARHEAP_ANYWHERE Span find(int index) {
    FARHEAP_ROLLED
    for (; index_ < index; ++index_) before_ += counts_[index_];
    FARHEAP_ROLLED
    for (; index_ > index; --index_) before_ -= counts_[index_ - 1];
    return {before_ * element_bytes_, counts_[index] * element_bytes_};
  }

 private:
  const std::size_t* counts_;
  std::uint64_t element_bytes_;
  int index_ = 0;
  std::uint64_t before_ = 0;
};

/// The blocks of an all-to-all, a gather, a scatter or an uneven call.
struct CallBlocks {
  Call call;
  unsigned channel;
  unsigned channels;
  BlockFinder in_source{call.arguments.sent_counts, call.arguments.element_bytes};
  BlockFinder in_destination{call.arguments.received_counts, call.arguments.element_bytes};

  FARHEAP_ANYWHERE Span sent(int position) {
    return sent_to(call.team.members[position]).part(channel, channels);
  }
  FARHEAP_ANYWHERE Span received(int position) {
    return received_from(call.team.members[position]).part(channel, channels);
  }
  FARHEAP_ANYWHERE_OUTLINE std::uint64_t longest() {
    std::uint64_t bytes = call.is_uneven() ? 0 : call.bytes();
    for (int index = 0; call.is_uneven() && index < call.team.size; ++index) {
      const std::uint64_t out = sent_to(index).bytes;
      const std::uint64_t in = received_from(index).bytes;
      bytes = bytes > out ? bytes : out;
      bytes = bytes > in ? bytes : in;
    }
    return Span{0, bytes}.part(0, channels).bytes;
  }

 private:
  FARHEAP_ANYWHERE_OUTLINE Span sent_to(int index) {
    if (call.is_uneven()) return in_source.find(call.is(FARHEAP_ALL_GATHER_UNEVEN) ? 0 : index);
    return {call.scatters() ? index * call.bytes() : 0, call.receivers().has(index) ? call.bytes() : 0};
  }
  FARHEAP_ANYWHERE_OUTLINE Span received_from(int index) {
    if (call.is_uneven()) return in_destination.find(index);
    return {call.gathers() ? index * call.bytes() : 0, call.senders().has(index) ? call.bytes() : 0};
  }
};

}  // namespace farheap::impl
