// A hash of a list of numbers, which is the same in every process.
#pragma once

#include <cstdint>
#include <string_view>

namespace farheap::client {

class Digest {
 public:
  /// Appends a number to the list.
  void add(std::uint64_t number) {
    value_ = (value_ ^ (number + 1)) * 0x9e3779b97f4a7c15;
    value_ ^= value_ >> 29U;
  }
  /// Returns the hash, which is never 0.
  std::uint64_t value() const { return value_ == 0 ? 1 : value_; }

 private:
  std::uint64_t value_ = 0x243f6a8885a308d3;
};

/// Returns the digest of the bytes of `text`.
inline std::uint64_t digest_of(std::string_view text) {
  Digest digest;
  for (const char byte : text) digest.add(static_cast<unsigned char>(byte));
  return digest.value();
}

}  // namespace farheap::client
