// Formats measurements for people: with three significant digits, and prefixes that are powers of 1,000.
#pragma once

#include <cstdint>
#include <string>

#include "common/units.hpp"

namespace farheap::cli {

/// Formats a plain number, as in "0.982", "17.0" or "1250".
std::string format_figure(double value);
/// Formats a time, as in "48.1 us".
std::string format_latency(double seconds);
/// Formats a bandwidth, as in "2.51 GB/s".
std::string format_bandwidth(double bytes_per_second);
/// Formats a rate of operations, as in "7.02 M/s".
std::string format_rate(double per_second);

/// Formats a size for a table. Zero gives an empty cell, which is easier to skip than "0 B".
std::string size_or_nothing(std::uint64_t bytes);
/// Formats a long time in at most two units, as in "42 s", "5 min 3 s" or "12 d 4 h".
std::string format_age(Duration age);
/// Formats a count with its noun in the singular or the plural, as in "1 rank" or "4 ranks".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace farheap::cli
