// Builds the text of messages, and keeps text that users chose from acting as anything but text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace farheap {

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

/// Escapes control characters and malformed UTF-8, so that `text` stays one inert line in a log or terminal.
std::string printable(std::string_view text);

/// `text` made printable, in single quotes, and shortened if it is long.
std::string quote(std::string_view text);

std::string hex(std::uint64_t value);

/// "rank 3" or "ranks 0-2, 5". `ranks` is sorted. A long list is cut short.
std::string describe_ranks(const std::vector<std::uint32_t>& ranks);

}  // namespace farheap
