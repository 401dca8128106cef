// How the daemon reads and writes the words of frames.
#pragma once

#include <cstddef>
#include <cstring>

#include "proto/host_atomics.hpp"

namespace farheap::daemon {

template <class Value>
Value load(const std::byte* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class Value>
void store(std::byte* bytes, const Value& value) {
  std::memcpy(bytes, &value, sizeof value);
}

constexpr bool is_operator(Operator op) { return op > Operator::none && op <= Operator::add_float; }

}  // namespace farheap::daemon
