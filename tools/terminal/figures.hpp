// Measurements as people read them: to three digits, with the prefixes of powers of 1,000.
#pragma once

#include <cstdint>
#include <string>

#include "common/units.hpp"

namespace farheap::cli {

/// "0.982", "17.0" or "1250".
std::string format_figure(double value);
/// "48.1 us".
std::string format_latency(double seconds);
/// "2.51 GB/s".
std::string format_bandwidth(double bytes_per_second);
/// "7.02 M/s".
std::string format_rate(double per_second);

/// For a cell of a table, where nothing reads better than "0 B".
std::string size_or_nothing(std::uint64_t bytes);
/// "42 s", "5 min 3 s", "2 h 10 min" or "12 d 4 h".
std::string format_age(Duration age);
/// "1 rank" or "4 ranks".
std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace farheap::cli
