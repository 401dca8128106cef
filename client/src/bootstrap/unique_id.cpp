#include "client/src/bootstrap/unique_id.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "common/auto_started_daemons.hpp"

namespace farheap::client {
namespace {

// An id is the prefix, the name, the secret, the machine, the port, the addresses and a checksum. An address
// is '4' or '6' and then its words of 32 bits. Zeros fill the room that the addresses leave.
constexpr std::string_view kPrefix = "fh1-";
constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuv";
constexpr std::size_t kPortDigits = 4;
constexpr std::size_t kWordDigits = 7;
constexpr std::size_t kSumDigits = 7;
constexpr std::size_t kLength = sizeof(farheap_unique_id::text) - 1;

using AddressWords = std::array<std::uint32_t, 4>;

[[noreturn]] void refuse_id(const std::string& defect) {
  throw Failure(Code::invalid_argument, "the unique id ", defect,
                "; make it on one rank with farheap_make_unique_id, and give the others all of its text");
}

std::string checksum(std::string_view text) { return id_digits(fingerprint(text), kSumDigits); }

std::string address_digits(const std::string& host) {
  AddressWords words{};
  const bool is_ipv4 = inet_pton(AF_INET, host.c_str(), words.data()) == 1;
  if (!is_ipv4 && inet_pton(AF_INET6, host.c_str(), words.data()) != 1) return "";
  std::string digits = is_ipv4 ? "4" : "6";
  for (std::size_t i = 0; i < (is_ipv4 ? 1 : words.size()); ++i)
    digits += id_digits(ntohl(words[i]), kWordDigits);
  return digits;
}

std::string take_digits(std::string_view& text, std::size_t count) {
  if (text.size() < count || text.find_first_not_of(kDigits) < count) refuse_id("is malformed");
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return std::string(digits);
}

std::uint32_t take_number(std::string_view& text, std::size_t count) {
  std::uint32_t value = 0;
  for (const char digit : take_digits(text, count))
    value = value << 5U | static_cast<std::uint32_t>(kDigits.find(digit));
  return value;
}

std::string take_address(std::string_view& text) {
  const bool is_ipv4 = take_digits(text, 1) == "4";
  AddressWords words{};
  for (std::size_t i = 0; i < (is_ipv4 ? 1 : words.size()); ++i)
    words[i] = htonl(take_number(text, kWordDigits));
  std::array<char, INET6_ADDRSTRLEN> host{};
  return inet_ntop(is_ipv4 ? AF_INET : AF_INET6, words.data(), host.data(), host.size());
}

}  // namespace

std::string id_digits(std::uint64_t value, std::size_t count) {
  std::string digits(count, '0');
  for (; count > 0; value >>= 5U) digits[--count] = kDigits[value % kDigits.size()];
  return digits;
}

farheap_unique_id to_text(const UniqueId& id) {
  std::string text = cat(kPrefix, id.name, id.secret, id.machine, id_digits(id.port, kPortDigits));
  for (const std::string& host : id.hosts) {
    if (const std::string digits = address_digits(host); text.size() + digits.size() <= kLength - kSumDigits)
      text += digits;
  }
  text.resize(kLength - kSumDigits, '0');
  text += checksum(text);
  farheap_unique_id plain{};
  text.copy(plain.text, text.size());
  return plain;
}

UniqueId parse_unique_id(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (!text.starts_with(kPrefix)) {
    if (text.size() < kPrefix.size() || !text.starts_with("fh") || text[2] < '2' || text[2] > '9' ||
        text[3] != '-')
      refuse_id(cat("does not start with ", quote(kPrefix)));
    throw Failure(Code::incompatible, "the unique id is of version ", text[2],
                  " and libfarheap " FARHEAP_RELEASE " reads version ", kPrefix[2], "; upgrade it");
  }
  if (text.size() != kLength) refuse_id(cat("has ", text.size(), " characters instead of ", kLength));
  if (!text.ends_with(checksum(text.substr(0, kLength - kSumDigits))))
    refuse_id("is damaged: its checksum is wrong");

  text.remove_prefix(kPrefix.size());
  text.remove_suffix(kSumDigits);
  UniqueId id{.name = take_digits(text, UniqueId::kNameDigits),
              .secret = take_digits(text, UniqueId::kSecretDigits),
              .machine = take_digits(text, UniqueId::kMachineDigits),
              .port = static_cast<std::uint16_t>(take_number(text, kPortDigits))};
  do {
    id.hosts.push_back(take_address(text));
  } while (!text.empty() && text.front() != '0');
  return id;
}

}  // namespace farheap::client
