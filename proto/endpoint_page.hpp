// The memory that an endpoint shares with its daemon for all of its ties together. It says which ties have
// work, so that neither side looks at the idle ones, and so that one doorbell serves them all.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "proto/regions.hpp"

namespace farheap {

struct EndpointPage {
  /// The library gives each tie a slot. Ties that have just ended may still have theirs.
  static constexpr std::size_t kSlots = 2 * kMaxSessions;
  /// Where a peer finds the page: in the endpoint's host heap, after the inbox.
  static constexpr std::uint64_t kOffset = kInboxBytes;

  /// A bit for each slot.
  struct SlotSet {
    static constexpr std::size_t word_of(std::size_t slot) { return slot / 64; }
    static constexpr std::uint64_t bit_of(std::size_t slot) { return std::uint64_t{1} << (slot % 64); }

    /// The release pairs with the acquire in `take_each`.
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

  /// A peer adds its tie once it has written to the inbox.
  SlotSet has_news;
  /// The library adds a tie whose worker is asleep, and then rings the doorbell.
  SlotSet has_commands;
  /// The library writes the id of each slot's tie here.
  std::array<std::uint64_t, kSlots> sessions;
};

}  // namespace farheap
