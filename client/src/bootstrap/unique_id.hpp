// A job's name and secret and the place where its daemons meet, written as one line that shows when it has
// been damaged.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "farheap/farheap.h"

namespace farheap::client {

struct UniqueId {
  // So many digits of `id_digits`.
  static constexpr std::size_t kNameDigits = 10;
  static constexpr std::size_t kSecretDigits = 26;
  static constexpr std::size_t kMachineDigits = 8;

  std::string name;
  std::string secret;
  std::string machine;  ///< that made it, whose own daemon is the registry
  std::uint16_t port = 0;
  std::vector<std::string> hosts;  ///< the numeric addresses of that machine, the likeliest first
};

/// The lowest bits of `value`, five to a digit or letter.
std::string id_digits(std::uint64_t value, std::size_t count);

/// It has room for eight IPv4 addresses or two of IPv6, and leaves out those that do not fit.
farheap_unique_id to_text(const UniqueId& id);
/// White space around `text` is ignored. An error does not repeat it, since it holds the secret.
UniqueId parse_unique_id(std::string_view text);

}  // namespace farheap::client
