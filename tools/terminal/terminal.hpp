// Text on a terminal: colour, and how many columns it takes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace farheap::cli {

enum class Style { plain, heading, faint, good, warning, bad };

/// Whether `descriptor` is a terminal that can move its cursor.
bool is_terminal(int descriptor);
/// Whether it is also to have colour, which NO_COLOR forbids.
bool takes_colour(int descriptor);

struct Extent {
  std::size_t columns;
  std::size_t lines;
};

/// Nothing unless it is a terminal that knows its size.
std::optional<Extent> extent_of(int descriptor);

/// `text` is printable. It stays as it is unless standard output takes colour.
std::string paint(Style style, const std::string& text);
std::string without_colour(std::string_view painted);

/// In columns, of a printable line that may be painted.
std::size_t width_of(std::string_view line);
/// As much of such a line as fits, with all of its changes of colour.
std::string clip(std::string_view line, std::size_t columns);
/// Breaks a line at spaces. Each line after the first starts with `indent`, which `columns` does not count.
std::string wrap(std::string_view line, std::size_t columns, std::string_view indent = "");

}  // namespace farheap::cli
