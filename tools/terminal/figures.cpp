#include "tools/terminal/figures.hpp"

#include <array>
#include <cstdio>
#include <span>

#include "common/text.hpp"

namespace farheap::cli {
namespace {

/// `value` is in the first of `units`, and each is 1,000 times the one before.
std::string in_fitting_unit(double value, std::span<const char* const> units) {
  for (; value >= 999.5 && units.size() > 1; units = units.subspan(1)) value /= 1000;
  return format_figure(value) + units.front();
}

}  // namespace

std::string format_figure(double value) {
  const int decimals = value == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : value >= 0.9995 ? 2 : 3;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
  return text.data();
}

std::string format_latency(double seconds) {
  return in_fitting_unit(seconds * 1e9, std::array{" ns", " us", " ms", " s"});
}

std::string format_bandwidth(double bytes_per_second) {
  return in_fitting_unit(bytes_per_second, std::array{" B/s", " kB/s", " MB/s", " GB/s", " TB/s"});
}

std::string format_rate(double per_second) {
  return in_fitting_unit(per_second, std::array{"/s", " k/s", " M/s", " G/s"});
}

std::string size_or_nothing(std::uint64_t bytes) { return bytes == 0 ? "" : format_size(bytes); }

std::string format_age(Duration age) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(age).count();
  const auto minutes = seconds / 60;
  const auto hours = minutes / 60;
  if (hours >= 24) return cat(hours / 24, " d ", hours % 24, " h");
  if (hours > 0) return cat(hours, " h ", minutes % 60, " min");
  return minutes > 0 ? cat(minutes, " min ", seconds % 60, " s") : cat(seconds, " s");
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return cat(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace farheap::cli
