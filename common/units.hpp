// Sizes, durations and counts as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace farheap {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;

/// Returns the least multiple of `step` that is not below `value`.
constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return (value + step - 1) / step * step;
}

/// Parses "4096", "1G", "1g", "1GB", "1GiB" or "1.5 G", or throws. Every prefix is a power of 1,024.
std::uint64_t parse_size(std::string_view text);
/// Parses "250us", "1.5s", "2 min" or "1h", or throws. Only "0" needs no unit.
Duration parse_duration(std::string_view text);
/// Parses a whole number from `least` to `most`, or throws.
std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most);

/// Returns text like "1.5 GiB", with at most one decimal.
std::string format_size(std::uint64_t bytes);
/// Returns text like "250 us", with at most one decimal.
std::string format_duration(Duration duration);

}  // namespace farheap
