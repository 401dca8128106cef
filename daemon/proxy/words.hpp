// How the daemon reads and writes words of frames, and of host memory that ranks may be watching.
#pragma once

#include <atomic>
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

/// Writes an aligned word whole, and after everything written before, as a rank that waits on it expects.
inline void write_host(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::atomic_thread_fence(std::memory_order_release);  // pairs with the acquire in that rank's wait
  const auto address = reinterpret_cast<std::uintptr_t>(to);
  if (bytes == 8 && address % 8 == 0) {
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(to))
        .store(load<std::uint64_t>(from), std::memory_order_relaxed);
  } else if (bytes == 4 && address % 4 == 0) {
    std::atomic_ref(*reinterpret_cast<std::uint32_t*>(to))
        .store(load<std::uint32_t>(from), std::memory_order_relaxed);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace farheap::daemon
