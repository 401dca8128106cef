// A unique id holds a job's name, its secret and the address of its registry. Its text form is one line with
// a checksum.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "farheap/farheap.h"

namespace farheap::client {

/// The fields of a unique id.
struct UniqueId {
  // These are the lengths of the three fields, in the digits of `id_digits`.
  static constexpr std::size_t kNameDigits = 10;
  static constexpr std::size_t kSecretDigits = 26;
  static constexpr std::size_t kMachineDigits = 8;

  std::string name;
  std::string secret;
  std::string machine;  ///< The machine that made the id. Its auto-started daemon is the registry.
  std::uint16_t port = 0;
  std::vector<std::string> hosts;  ///< The numeric addresses of that machine, the likeliest first.
};

/// Returns the lowest bits of `value` as `count` digits in base 32.
std::string id_digits(std::uint64_t value, std::size_t count);

/// Returns the text form. It has room for eight IPv4 or two IPv6 addresses, and leaves out those that do not
/// fit.
farheap_unique_id to_text(const UniqueId& id);
/// Ignores white space around `text`, and throws if the rest is not a valid id. The error does not repeat the
/// text, since that holds the secret.
UniqueId parse_unique_id(std::string_view text);

}  // namespace farheap::client
