// Reads and writes the fields of frames, at any alignment.
#pragma once

#include <cstddef>
#include <cstring>

#include "proto/host_atomics.hpp"

namespace farheap::daemon {

/// Copies a value out of a frame.
template <class Value>
Value load(const std::byte* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// Copies a value into a frame.
template <class Value>
void store(std::byte* bytes, const Value& value) {
  std::memcpy(bytes, &value, sizeof value);
}

/// Whether a byte from a ring or a frame names an atomic operator.
constexpr bool is_operator(Operator op) { return op > Operator::none && op <= Operator::share; }

}  // namespace farheap::daemon
