// A hash, for inputs that are the same on every run and for checksums.
#pragma once

#include <cstdint>

inline std::uint64_t mix(std::uint64_t x) {
  x = (x ^ x >> 32U) * 0xd6e8feb86659fd93;
  x = (x ^ x >> 32U) * 0xd6e8feb86659fd93;
  return x ^ x >> 32U;
}
