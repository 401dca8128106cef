// Moves data between a buffer and `TaggedWord`s. A lone warp issues only a few hundred instructions in a
// microsecond, so the usual loops have neither branches nor divisions.
#pragma once

#include "farheap/impl/collectives/workspace.hpp"
#include "farheap/impl/rma/copy.cuh"

namespace farheap::impl {

FARHEAP_INLINE void store_tagged(TaggedWord* to, std::uint64_t value, std::uint32_t tag) {
  asm volatile("st.volatile.global.v4.u32 [%0], {%1, %2, %3, %2};" ::"l"(to),
               "r"(static_cast<std::uint32_t>(value)), "r"(tag), "r"(static_cast<std::uint32_t>(value >> 32))
               : "memory");
}

FARHEAP_INLINE TaggedWord load_tagged(const TaggedWord* from) {
  TaggedWord word;
  asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(word.low), "=r"(word.low_tag), "=r"(word.high), "=r"(word.high_tag)
               : "l"(from)
               : "memory");
  return word;
}

FARHEAP_INLINE bool has_tag(TaggedWord word, std::uint32_t tag) {
  return word.low_tag == tag && word.high_tag == tag;
}
FARHEAP_INLINE std::uint64_t value_of(TaggedWord word) { return bits(word.high, 32) | word.low; }

/// A buffer as 8-byte words, of which the last may be short. Its address and its size are multiples of a
/// `Unit`.
template <class Unit>
struct BufferWords {
  static constexpr unsigned kUnits = 8 / sizeof(Unit);
  static constexpr int kInFlight = sizeof(Unit) == 1 ? 1 : kLoadsInFlight / 2;

  Unit* start;
  unsigned last;  ///< The last unit. It stands in for those that a short word lacks.

  /// The buffer is not empty.
  FARHEAP_INLINE BufferWords(const void* buffer, unsigned bytes)
      : start(static_cast<Unit*>(const_cast<void*>(buffer))), last(bytes / sizeof(Unit) - 1) {}

  FARHEAP_INLINE std::uint64_t load(unsigned word) const {
    std::uint64_t value = start[kUnits * word];
#pragma unroll
    for (unsigned i = 1; i < kUnits; ++i)
      value |= bits(start[min(kUnits * word + i, last)], 8 * sizeof(Unit) * i);
    return value;
  }
  FARHEAP_INLINE void store(unsigned word, std::uint64_t value) const {
    Unit* to = start + kUnits * word;
#pragma unroll
    for (unsigned i = 0; i < kUnits; ++i) {
      if (i == 0 || kUnits * word + i <= last) to[i] = static_cast<Unit>(value >> 8 * sizeof(Unit) * i);
    }
  }

  /// Calls `store(word, load(word))` for this thread's words. It may load the last word more than once.
  template <class Load, class Store>
  FARHEAP_INLINE void move(Lanes lanes, Load load, Store store) const {
    const unsigned last_word = last / kUnits;
    FARHEAP_ROLLED
    for (unsigned first = lanes.lane; first <= last_word; first += kInFlight * lanes.count) {
      decltype(load(0)) values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i)
        values[i] = load(i == 0 ? first : min(first + i * lanes.count, last_word));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i == 0 || first + i * lanes.count <= last_word) store(first + i * lanes.count, values[i]);
      }
    }
  }
};

template <class Action>
FARHEAP_OUTLINE auto with_single_bytes(const void* buffer, unsigned bytes, Action action) {
  return action(BufferWords<std::uint8_t>(buffer, bytes));
}

/// Calls `action` with the `BufferWords` that suit the buffer. Only the usual kind is inlined.
template <class Action>
FARHEAP_INLINE auto with_words(const void* buffer, unsigned bytes, Action action) {
  const auto address = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(buffer));
  if ((address | bytes) % 4 != 0) return with_single_bytes(buffer, bytes, action);
  return action(BufferWords<std::uint32_t>(buffer, bytes));
}

// The actions for `with_words`. Generic lambdas would be shorter, but NVRTC takes them for host code.

/// The threads of a group store the words with this tag.
struct SendWords {
  TaggedWord* to;
  std::uint32_t tag;
  Lanes lanes;

  template <class Words>
  FARHEAP_INLINE void operator()(Words words) const {
    words.move(
        lanes, [&](unsigned word) { return words.load(word); },
        [&](unsigned word, std::uint64_t value) { store_tagged(to + word, value, tag); });
  }
};

/// They copy tagged words into the buffer. It returns whether all of this thread's had the tag.
struct ReceiveWords {
  const TaggedWord* from;
  std::uint32_t tag;
  Lanes lanes;

  template <class Words>
  FARHEAP_INLINE bool operator()(Words words) const {
    std::uint32_t wrong_bits = 0;
    words.move(
        lanes, [&](unsigned word) { return load_tagged(from + word); },
        [&](unsigned word, TaggedWord loaded) {
          wrong_bits |= (loaded.low_tag ^ tag) | (loaded.high_tag ^ tag);
          words.store(word, value_of(loaded));
        });
    return wrong_bits == 0;
  }
};

struct StoreWord {
  unsigned word;
  std::uint64_t value;

  template <class Words>
  FARHEAP_INLINE void operator()(Words words) const {
    words.store(word, value);
  }
};

}  // namespace farheap::impl
