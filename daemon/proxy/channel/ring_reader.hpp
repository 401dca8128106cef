// The consumer's side of a ring: takes commands out, and tells producers how far each has come.
// Once it is made it keeps its positions to itself, so nothing that a client writes can steer it.
#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "daemon/memory/shared_ring.hpp"

namespace farheap::daemon {

using impl::Ticket;

class RingReader {
 public:
  /// Goes on from where the ring's last reader stopped, which must have completed all that it took.
  explicit RingReader(std::shared_ptr<SharedRing> shared);

  /// Copies the next command out, if it is there. It is still unchecked.
  bool take(Ticket& ticket, impl::Command& command);
  std::byte* staging(Ticket ticket) const {
    return reinterpret_cast<std::byte*>(ring_.staging[impl::Ring::index(ticket)]);
  }

  // Each ticket needs `free_slot` or `hand_over`, and `complete`, in any order.
  void free_slot(Ticket ticket) { state(ticket) |= kFree; }
  /// The staging slot holds an answer, and is free once the producer has collected it.
  void hand_over(Ticket ticket);
  /// Wakes a producer that awaits the ticket. Comes before `free_slot`.
  void answer(Ticket ticket);
  void complete(Ticket ticket) { state(ticket) |= kComplete; }

  /// Advances `consumed` and `completed`, and returns whether either moved.
  bool publish();
  /// Whether a slot is waiting to be collected, which rings no doorbell.
  bool awaits_collection() const { return uncollected_ > 0; }

  /// One more than the last ticket that has been published.
  Ticket published() const;
  Ticket completed() const { return completed_; }
  /// Whether all that it has taken is complete.
  bool is_quiet() const { return completed_ == next_; }

  void set_asleep(bool asleep);
  std::uint64_t status() const;
  const Descriptor& doorbell() const { return shared_->doorbell; }

 private:
  /// How far commands can run ahead of one that is incomplete: a channel's whole credit in values.
  static constexpr Ticket kWindow = 128 * impl::Ring::kSlots;
  static constexpr std::uint8_t kFree = 1;
  static constexpr std::uint8_t kHandedOver = 2;
  static constexpr std::uint8_t kComplete = 4;

  std::uint8_t& state(Ticket ticket) { return states_[ticket % kWindow]; }
  /// Returns false if the slot does not hold that ticket's command.
  bool read(Ticket ticket, impl::Command& command) const;
  bool is_reusable(Ticket ticket);

  std::shared_ptr<SharedRing> shared_;
  impl::Ring& ring_;
  Ticket next_ = 0;
  Ticket consumed_ = 0;
  Ticket completed_ = 0;
  std::size_t uncollected_ = 0;
  std::array<std::uint8_t, kWindow> states_;  // each is set before it is read
};

// These two are here so that a command stays in registers on its way to a frame.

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

inline bool RingReader::take(Ticket& ticket, impl::Command& command) {
  if (next_ - consumed_ == impl::Ring::kSlots || next_ - completed_ == kWindow || !read(next_, command))
    return false;
  ticket = next_++;
  state(ticket) = 0;
  std::atomic_ref(ring_.taken).store(next_, std::memory_order_relaxed);
  std::atomic_signal_fence(
      std::memory_order_seq_cst);  // pairs with SIGKILL: no effect comes before the store
  return true;
}

}  // namespace farheap::daemon
