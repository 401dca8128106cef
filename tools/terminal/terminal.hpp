// Text on a terminal: colour, and how many columns it takes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace farheap::cli {

/// The role of a piece of text, which decides its colour.
enum class Style { plain, heading, faint, good, warning, bad };

/// Whether `descriptor` is a terminal that can move its cursor.
bool is_terminal(int descriptor);
/// Whether `descriptor` is such a terminal and the variable NO_COLOR does not forbid colour.
bool takes_colour(int descriptor);

/// The size of a terminal in characters.
struct Extent {
  std::size_t columns;
  std::size_t lines;
};

/// Returns the terminal's size, or nothing if `descriptor` is not a terminal that knows its size.
std::optional<Extent> extent_of(int descriptor);

/// Adds the colour of `style` to `text` if standard output takes colour. `text` must have no control
/// characters.
std::string paint(Style style, const std::string& text);
/// Removes the colours that `paint` has added.
std::string without_colour(std::string_view painted);

/// Returns how many columns a line takes. Its only control characters may be those that `paint` adds.
std::size_t width_of(std::string_view line);
/// Cuts such a line to at most `columns`, and keeps all its changes of colour.
std::string clip(std::string_view line, std::size_t columns);
/// Breaks a line at spaces. Each line after the first starts with `indent`, which `columns` does not count.
std::string wrap(std::string_view line, std::size_t columns, std::string_view indent = "");

}  // namespace farheap::cli
