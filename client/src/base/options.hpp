// Reads a struct of options from a caller that may have been built against another release.
#pragma once

#include <algorithm>
#include <cstring>

#include "common/failure.hpp"

namespace farheap::client {

/// Returns a copy of `*given` in which the fields that the caller's release lacks are zero. It throws if the
/// caller has set a field that this release lacks. `FirstSize` is the struct's size in the first release.
/// `given` may be null.
template <std::size_t FirstSize, class Options>
Options widen(const Options* given, const char* type) {
  static_assert(sizeof(Options) >= FirstSize);
  Options options{};
  if (given == nullptr) return options;
  if (given->struct_size < FirstSize || given->struct_size > 4096) {
    throw Failure(Code::invalid_argument, type, ".struct_size is ", given->struct_size, "; set it to sizeof(",
                  type, ')');
  }
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(given->struct_size, sizeof options);
  if (std::any_of(bytes + known, bytes + given->struct_size, [](char byte) { return byte != 0; })) {
    throw Failure(Code::incompatible,
                  "an option is set that libfarheap " FARHEAP_RELEASE " does not know; upgrade it");
  }
  std::memcpy(&options, given, known);
  return options;
}

/// Whether a text option is neither null nor empty.
inline bool is_set(const char* option) { return option != nullptr && *option != '\0'; }

}  // namespace farheap::client
