// The consumer's side of a ring. It takes commands out, and tells the producers how far each command has
// come.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>

#include "daemon/memory/shared_ring.hpp"

namespace farheap::daemon {

using impl::Ticket;

/// After its constructor the reader never reads its own positions from the ring, so nothing that a client
/// writes there can steer it.
class RingReader {
 public:
  /// Goes on from where the ring's last reader stopped. That reader must have completed all that it took.
  explicit RingReader(std::shared_ptr<SharedRing> shared);

  /// Copies the next command out and returns true, if there is one. The command has not been validated.
  bool take(Ticket& ticket, impl::Command& command);
  /// Takes up to `most` commands that differ from `like` only in their remote offset and their inline data,
  /// and frees their slots. For each it calls `use(ticket, offset, data)`, which must have no effect outside
  /// this process. Returns how many it has taken.
  template <class Use>
  std::size_t take_similar(impl::Command like, std::size_t most, Use use);
  /// Returns how many more commands have been published, up to `most`. It looks at few slots, so it may count
  /// some that are missing.
  std::size_t count_ahead(std::size_t most) const;
  /// Starts to load what a later command needs, if that is among the next `count`.
  void prefetch(std::size_t count) const;
  /// Returns the staging slot that belongs to the ticket.
  std::byte* staging(Ticket ticket) const {
    return reinterpret_cast<std::byte*>(ring_.staging[impl::Ring::index(ticket)]);
  }

  // Each ticket needs two calls, in any order: either `free_slot` or `hand_over`, and `complete`.
  /// Lets producers reuse the ticket's slot, and its staging slot.
  void free_slot(Ticket ticket) { state(ticket) |= kFree; }
  /// Tells the producer that the staging slot holds its result. The slot is free once the producer has
  /// collected that.
  void hand_over(Ticket ticket);
  /// Wakes a producer that waits for the ticket. Call this before `free_slot`.
  void answer(Ticket ticket);
  /// Records that the command has taken effect at its target.
  void complete(Ticket ticket) { state(ticket) |= kComplete; }

  /// Advances `consumed` and `completed` in the ring, and returns whether either moved.
  bool publish();
  /// Whether a producer has yet to collect a result. Collecting rings no doorbell, so the reader must be
  /// polled.
  bool awaits_collection() const { return uncollected_ > 0; }

  /// Returns one more than the last ticket that producers have published.
  Ticket published() const;
  Ticket completed() const { return completed_; }
  /// Whether all commands that have been taken are complete.
  bool is_quiet() const { return completed_ == next_; }

  /// Tells host threads whether they must ring the doorbell after writing a command.
  void set_asleep(bool asleep);
  /// Returns the rank's status word, which is 0 or a packed `impl::Fault`.
  std::uint64_t status() const;
  const Descriptor& doorbell() const { return shared_->doorbell; }

 private:
  /// How far commands can run ahead of one that is incomplete. This many values fill a channel's whole
  /// credit.
  static constexpr Ticket kMostIncomplete = 128 * impl::Ring::kSlots;
  static constexpr Ticket kSlotsAhead = 16;  // of a prefetch
  static constexpr std::uint8_t kFree = 1;
  static constexpr std::uint8_t kHandedOver = 2;
  static constexpr std::uint8_t kComplete = 4;

  std::uint8_t& state(Ticket ticket) { return states_[ticket % kMostIncomplete]; }
  /// Returns false if the slot does not hold that ticket's command.
  bool read(Ticket ticket, impl::Command& command) const;
  void advance_to(Ticket next);
  bool seems_published(Ticket ticket) const;
  bool is_reusable(Ticket ticket);

  std::shared_ptr<SharedRing> shared_;
  impl::Ring& ring_;
  Ticket next_ = 0;
  Ticket consumed_ = 0;
  Ticket completed_ = 0;
  std::size_t uncollected_ = 0;
  std::uint64_t staged_bytes_ = 0;                    // of the last command that was taken
  std::array<std::uint8_t, kMostIncomplete> states_;  // each is set before it is read
};

// These are here so that a command stays in registers on its way to a frame.

inline bool RingReader::read(Ticket ticket, impl::Command& command) const {
  using impl::Ring;
  using impl::Slot;
  Slot& shared = ring_.slots[Ring::index(ticket)];
  Slot copy;
#pragma GCC unroll 8
  for (int i = 0; i < Slot::kWords; ++i) {
    // Pairs with the release in `publish` of ring_writer.hpp, which covers the staging slot and the source.
    copy.words[i] = std::atomic_ref(shared.words[i]).load(std::memory_order_acquire);
    if ((copy.words[i] & Slot::kMark) != Ring::mark(ticket)) return false;
  }
  command = impl::unpack(copy);
  return true;
}

inline void RingReader::prefetch(std::size_t count) const {
  constexpr Ticket kPayloadsAhead = 6;
  constexpr std::uint64_t kMostBytes = 512;  // The hardware follows a longer run by itself.
  if (count > kSlotsAhead) __builtin_prefetch(&ring_.slots[impl::Ring::index(next_ + kSlotsAhead)]);
  if (count <= kPayloadsAhead) return;
  // Commands mostly come in runs of one kind, so the one that was just taken stands for the later one.
  for (std::uint64_t at = 0; at < std::min(staged_bytes_, kMostBytes); at += 64)
    __builtin_prefetch(staging(next_ + kPayloadsAhead) + at);
}

template <class Use>
std::size_t RingReader::take_similar(impl::Command like, std::size_t most, Use use) {
  using impl::Ring;
  using impl::Slot;
  impl::Command variable{};
  variable.remote.offset = INT64_MAX;  // which cannot wrap around
  variable.local = UINT64_MAX;
  const Slot ignored = impl::pack(variable, 0);
  const Ticket first = next_;
  const Slot expected = impl::pack(like, Ring::mark(first));
  const Ticket end = std::min({first + most, first - Ring::index(first) + Ring::kSlots,
                               consumed_ + Ring::kSlots, completed_ + kMostIncomplete});
  Slot* slots = ring_.slots;
  Ticket ticket = first;
  for (; ticket < end; ++ticket) {
    if (ticket + kSlotsAhead < end) __builtin_prefetch(&slots[Ring::index(ticket + kSlotsAhead)]);
    Slot copy;
    std::uint64_t differences = 0;
#pragma GCC unroll 8
    for (int i = 0; i < Slot::kWords; ++i) {
      copy.words[i] = std::atomic_ref(slots[Ring::index(ticket)].words[i]).load(std::memory_order_acquire);
      differences |= (copy.words[i] ^ expected.words[i]) & ~ignored.words[i];
    }
    if (differences != 0) break;
    const impl::Command command = impl::unpack(copy);
    state(ticket) = kFree;
    use(ticket, command.remote.offset, command.local);
  }
  advance_to(ticket);
  return ticket - first;
}

inline void RingReader::advance_to(Ticket next) {
  next_ = next;
  std::atomic_ref(ring_.taken).store(next_, std::memory_order_relaxed);
  // If the daemon is killed, `taken` must already cover every command that has had an effect.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

inline bool RingReader::take(Ticket& ticket, impl::Command& command) {
  if (next_ - consumed_ == impl::Ring::kSlots || next_ - completed_ == kMostIncomplete ||
      !read(next_, command))
    return false;
  ticket = next_;
  const bool is_staged = command.payload_mode == impl::PayloadMode::staged;
  staged_bytes_ = is_staged ? command.bytes : 0;
  state(ticket) = 0;
  advance_to(ticket + 1);
  return true;
}

}  // namespace farheap::daemon
