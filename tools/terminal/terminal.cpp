#include "tools/terminal/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>

#include "common/environment.hpp"
#include "common/text.hpp"

namespace farheap::cli {
namespace {

/// A character, or a change of colour.
struct Glyph {
  std::string_view bytes;
  std::size_t columns;

  bool is_colour() const { return bytes.front() == '\x1b'; }
};

/// Names are UTF-8 whatever the user's locale is.
Glyph first_wide_glyph(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = uselocale(utf8);
  std::mbstate_t state{};
  wchar_t character = 0;
  const std::size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
  const int columns = wcwidth(character);
  uselocale(before);
  if (length > text.size()) return {text.substr(0, 1), 1};
  return {text.substr(0, length), columns < 0 ? 1 : static_cast<std::size_t>(columns)};
}

Glyph take_glyph(std::string_view& text) {
  Glyph glyph{text.substr(0, 1), 1};
  if (glyph.is_colour()) glyph = {text.substr(0, std::min(text.find('m'), text.size()) + 1), 0};
  if (static_cast<unsigned char>(text.front()) >= 0x80) glyph = first_wide_glyph(text);
  text.remove_prefix(glyph.bytes.size());
  return glyph;
}

}  // namespace

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && variable("TERM") != "dumb"; }

bool takes_colour(int descriptor) { return is_terminal(descriptor) && !variable("NO_COLOR"); }

std::optional<Extent> extent_of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return std::nullopt;
  return Extent{size.ws_col, size.ws_row};
}

std::string paint(Style style, const std::string& text) {
  constexpr std::array kCodes{"", "1", "2", "32", "33", "1;31"};
  static const bool has_colour = takes_colour(STDOUT_FILENO);
  if (style == Style::plain || !has_colour) return text;
  return cat("\x1b[", kCodes.at(static_cast<std::size_t>(style)), 'm', text, "\x1b[0m");
}

std::string without_colour(std::string_view painted) {
  std::string text;
  while (!painted.empty()) {
    if (const Glyph glyph = take_glyph(painted); !glyph.is_colour()) text += glyph.bytes;
  }
  return text;
}

std::size_t width_of(std::string_view line) {
  std::size_t width = 0;
  while (!line.empty()) width += take_glyph(line).columns;
  return width;
}

std::string clip(std::string_view line, std::size_t columns) {
  std::string kept;
  for (std::size_t width = 0; !line.empty();) {
    const Glyph glyph = take_glyph(line);
    width += glyph.columns;
    if (width <= columns || glyph.is_colour()) kept += glyph.bytes;
  }
  return kept;
}

std::string wrap(std::string_view line, std::size_t columns, std::string_view indent) {
  std::string text;
  for (std::size_t width = 0; !line.empty();) {
    std::string_view word = line.substr(0, line.find(' ', 1));  // with the space before it
    line.remove_prefix(word.size());
    if (width > 0 && width + width_of(word) > columns) {
      text += cat('\n', indent);
      word.remove_prefix(1);
      width = 0;
    }
    text += word;
    width += width_of(word);
  }
  return text;
}

}  // namespace farheap::cli
