// The page that an endpoint shares with its daemon for all of its sessions. It says which sessions have work,
// so that neither side polls idle sessions and one doorbell serves them all.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "proto/regions.hpp"

namespace farheap {

/// The layout of the page, which the library and the daemon must agree on.
struct EndpointPage {
  /// The library gives each session a slot. There are spare slots because a session that has just ended may
  /// still have one.
  static constexpr std::size_t kSlots = 2 * kMaxSessions;
  /// A peer finds the page at this offset in the endpoint's host heap, after the inbox.
  static constexpr std::uint64_t kOffset = kInboxBytes;

  /// A set with one bit for each slot, which several processes may change at once.
  struct SlotSet {
    static constexpr std::size_t word_of(std::size_t slot) { return slot / 64; }
    static constexpr std::uint64_t bit_of(std::size_t slot) { return std::uint64_t{1} << (slot % 64); }

    /// Adds a slot. The release pairs with the acquire in `take_each`.
    void add(std::size_t slot) {
      std::atomic_ref(words[word_of(slot)]).fetch_or(bit_of(slot), std::memory_order_release);
    }
    /// Empties the set, and calls `use` with each slot that was in it.
    template <class Use>
    void take_each(Use use) {
      for (std::size_t index = 0; index < words.size(); ++index) {
        const std::atomic_ref word(words[index]);
        if (word.load(std::memory_order_relaxed) == 0) continue;
        for (std::uint64_t bits = word.exchange(0, std::memory_order_acquire); bits != 0; bits &= bits - 1)
          use(64 * index + std::countr_zero(bits));
      }
    }

    std::array<std::uint64_t, kSlots / 64> words;
  };

  /// A peer adds its session's slot once it has written to the inbox.
  SlotSet updated_slots;
  /// The library adds the slot of a session whose worker is asleep, and then rings the doorbell.
  SlotSet has_commands;
  /// The library writes the id of each slot's session here.
  std::array<std::uint64_t, kSlots> sessions;
};

}  // namespace farheap
