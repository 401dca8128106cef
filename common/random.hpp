// Identifiers and secrets that nobody can guess.
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>

#include "common/failure.hpp"

namespace farheap {

/// Returns a random number other than zero, which everywhere means "none".
inline std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR) throw_errno("read random bytes");
  }
  return id;
}

/// Returns 256 random bits as text.
inline std::string random_secret() {
  return cat(hex(random_id()), hex(random_id()), hex(random_id()), hex(random_id()));
}

}  // namespace farheap
