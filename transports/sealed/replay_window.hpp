// Remembers which message numbers have arrived, in a fixed amount of memory.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>

namespace farheap {

/// Accepts each number once. A number that is `kSize` or more behind the highest counts as seen.
class ReplayWindow {
 public:
  static constexpr std::uint64_t kSize = 4096;

  bool has_seen(std::uint64_t number) const {
    return number < end_ && (end_ - number > kSize || seen_[number % kSize]);
  }

  /// The number must not have been seen.
  void add(std::uint64_t number) {
    const std::uint64_t skipped = number > end_ ? std::min(number - end_, kSize) : 0;
    for (std::uint64_t i = 0; i < skipped; ++i) seen_.reset((end_ + i) % kSize);
    seen_.set(number % kSize);
    end_ = std::max(end_, number + 1);
  }

 private:
  std::bitset<kSize> seen_;
  std::uint64_t end_ = 0;  // one more than the highest number
};

}  // namespace farheap
