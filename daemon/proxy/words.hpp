// What each atomic operator computes, and how the daemon touches host memory that ranks may be watching.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstring>

#include "proto/frame.hpp"

namespace farheap::daemon {

using impl::Operator;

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

/// The value that `op` leaves in a word that held `old`.
template <class Word>
Word updated(Word old, Operator op, frame::Operands operands) {
  using Float = std::conditional_t<sizeof(Word) == 4, float, double>;
  const auto operand = static_cast<Word>(operands.operand);
  switch (op) {
    case Operator::set:
      return operand;
    case Operator::count:
    case Operator::add:
      return old + operand;
    case Operator::bit_and:
      return old & operand;
    case Operator::bit_or:
      return old | operand;
    case Operator::bit_xor:
      return old ^ operand;
    case Operator::compare_swap:
      return old == static_cast<Word>(operands.expected) ? operand : old;
    case Operator::add_float:
      return std::bit_cast<Word>(std::bit_cast<Float>(old) + std::bit_cast<Float>(operand));
    default:
      return old;
  }
}

/// Applies `op` with the CPU's atomics, and returns the old value. Gives up and returns false if ranks keep
/// changing the word, so that they cannot hold a worker in a loop.
template <class Word>
bool try_update_host_word(std::byte* address, Operator op, frame::Operands operands, std::uint64_t& result) {
  // The release pairs with the acquire in a rank's wait, which then sees the data that was written before.
  const std::atomic_ref word(*reinterpret_cast<Word*>(address));
  if (op == Operator::count || op == Operator::add) {
    result = word.fetch_add(static_cast<Word>(operands.operand), std::memory_order_acq_rel);
    return true;
  }
  Word old = word.load(std::memory_order_relaxed);
  for (int attempt = 0; attempt < 16; ++attempt) {
    if (word.compare_exchange_strong(old, updated(old, op, operands), std::memory_order_acq_rel)) {
      result = old;
      return true;
    }
  }
  return false;
}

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
