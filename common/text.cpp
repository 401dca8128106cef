#include "common/text.hpp"

#include <algorithm>

namespace farheap {
namespace {

constexpr std::string_view kDigits = "0123456789abcdef";

/// The length of the character that `text` starts with, or 0 if it is malformed or a control character.
std::size_t inert_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (text.size() < length) return 0;

  std::uint32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80) return 0;
    code = code << 6U | (next & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool unassignable = (code >= 0xd800 && code <= 0xdfff) || code > 0x10ffff;
  const bool steers_layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return overlong || unassignable || steers_layout || code < 0xa0 ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = inert_character(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(text[0]);
      result += {'\\', 'x', kDigits[byte >> 4U], kDigits[byte & 0xfU]};
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 256;
  return cat('\'', printable(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::string hex(std::uint64_t value) {
  std::string digits;
  do {
    digits.insert(digits.begin(), kDigits[value & 0xfU]);
    value >>= 4U;
  } while (value != 0);
  return "0x" + digits;
}

std::string describe_ranks(const std::vector<std::uint32_t>& ranks) {
  constexpr int kMostRuns = 16;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  std::size_t first = 0;
  for (int run = 0; run < kMostRuns && first < ranks.size(); ++run) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += cat(run > 0 ? ", " : "", ranks[first]);
    if (last > first) text += cat('-', ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) text += cat(" and ", ranks.size() - first, " more");
  return text;
}

}  // namespace farheap
