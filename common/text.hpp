// Builds the text of messages, and escapes text that users chose so that it cannot control a terminal or
// forge a log line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace farheap {

/// Appends a string or a character as it is, and an integer or an enum in decimal.
template <class Part>
void append(std::string& text, const Part& part) {
  if constexpr (std::is_enum_v<Part>) {
    text += std::to_string(static_cast<std::underlying_type_t<Part>>(part));
  } else if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
    text += std::to_string(part);
  } else {
    text += part;
  }
}

/// Joins strings, integers and ids.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

/// Escapes control characters and malformed UTF-8, so that `text` stays one plain line in a log or a
/// terminal.
std::string printable(std::string_view text);

/// Returns `text` made printable and in single quotes. Long text is shortened.
std::string quote(std::string_view text);

/// Returns text like "0x1f".
std::string hex(std::uint64_t value);

/// Returns text like "rank 3" or "ranks 0-2, 5". `ranks` must be sorted. A long list is shortened.
std::string describe_ranks(const std::vector<std::uint32_t>& ranks);

}  // namespace farheap
