// What each atomic operator computes, and how a CPU applies one. The ranks and the daemon share this code.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>

#include "proto/frame.hpp"

namespace farheap {

using impl::Operator;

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

/// Applies `op` with the CPU's atomics, and puts the old value in `result`. If ranks keep changing the word,
/// it gives up and returns false, so that they cannot hold a worker in a loop.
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

}  // namespace farheap
