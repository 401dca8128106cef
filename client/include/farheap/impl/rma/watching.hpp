// Waits until all, any or some of a rank's own words satisfy a comparison.
#pragma once

#include "farheap/impl/rma/waiting.hpp"
#include "farheap/types/compare.hpp"

namespace farheap::impl {

/// Stands in place of a number of words if the condition does not hold.
inline constexpr std::uint64_t kUnmet = ~std::uint64_t{0};

/// Like `scan`, for words of a known type.
template <class Word>
FARHEAP_INLINE std::uint64_t scan_as(const farheap_watch& watch) {
  const auto* words = static_cast<const volatile Word*>(watch.words);
  const auto* values = static_cast<const Word*>(watch.values);
  std::uint64_t met = 0;
  bool watches_any = false;
  for (std::uint64_t i = 0; i < watch.count; ++i) {
    if (watch.skip != nullptr && watch.skip[i] != 0) continue;
    watches_any = true;
    if (!holds<Word>(static_cast<Compare>(watch.compare), words[i],
                     values != nullptr ? values[i] : static_cast<Word>(watch.value))) {
      if (watch.need == FARHEAP_ALL) return kUnmet;
      continue;
    }
    if (watch.indices != nullptr) watch.indices[met] = i;
    ++met;
    if (watch.need == FARHEAP_ANY) break;
  }
  return met == 0 && watches_any ? kUnmet : met;
}

/// Tests the condition once. It returns the number of words that it found to satisfy the comparison, or
/// `kUnmet`.
FARHEAP_INLINE std::uint64_t scan(const farheap_watch& watch) {
  switch (watch.type) {
    case FARHEAP_INT8:
      return scan_as<std::int8_t>(watch);
    case FARHEAP_UINT8:
      return scan_as<std::uint8_t>(watch);
    case FARHEAP_INT16:
      return scan_as<std::int16_t>(watch);
    case FARHEAP_UINT16:
      return scan_as<std::uint16_t>(watch);
    case FARHEAP_INT32:
      return scan_as<std::int32_t>(watch);
    case FARHEAP_UINT32:
      return scan_as<std::uint32_t>(watch);
    case FARHEAP_INT64:
      return scan_as<std::int64_t>(watch);
    default:
      return scan_as<std::uint64_t>(watch);
  }
}

/// Waits for the condition, and returns the result of the last scan to all threads of the group.
template <class Caller>
FARHEAP_INLINE std::uint64_t wait_words(Caller caller, const JobContext& context, const farheap_watch& watch,
                                        std::uint64_t timeout_ns) {
  std::uint64_t met = kUnmet;
  caller.sync();
  if (caller.lane() == 0) {
    const auto is_met = [&] {
      met = scan(watch);
      return met != kUnmet;
    };
    // Pairs with the release or the fence that came before the write of each word.
    if (await<Caller>(context, timeout_ns, is_met) == WaitResult::ready) fence_acquire();
  }
  return caller.share(met);
}

}  // namespace farheap::impl
