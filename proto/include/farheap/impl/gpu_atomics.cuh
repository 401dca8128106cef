// How a GPU applies each atomic operator. The ranks' operations and the delivery kernel share this code.
#pragma once

#include "farheap/impl/commands.hpp"

namespace farheap::impl {

/// Adds to a word that holds a `float`, and returns the old bits.
__device__ __forceinline__ unsigned add_float(unsigned* word, unsigned operand) {
  return __float_as_uint(atomicAdd_system(reinterpret_cast<float*>(word), __uint_as_float(operand)));
}

/// Adds to a word that holds a `double`, and returns the old bits.
__device__ __forceinline__ unsigned long long add_float(unsigned long long* word,
                                                        unsigned long long operand) {
  return __double_as_longlong(
      atomicAdd_system(reinterpret_cast<double*>(word), __longlong_as_double(operand)));
}

/// Applies an atomic to global memory at system scope, and returns the old value.
template <class Word>
__device__ __forceinline__ Word apply_on_gpu(Word* word, Operator op, Word operand, Word expected) {
  __builtin_assume(__isGlobal(word));
  switch (op) {
    case Operator::set:
      return atomicExch_system(word, operand);
    case Operator::count:
    case Operator::add:
      return atomicAdd_system(word, operand);
    case Operator::bit_and:
      return atomicAnd_system(word, operand);
    case Operator::bit_or:
      return atomicOr_system(word, operand);
    case Operator::bit_xor:
      return atomicXor_system(word, operand);
    case Operator::compare_swap:
      return atomicCAS_system(word, expected, operand);
    case Operator::add_float:
      return add_float(word, operand);
    default:
      return *static_cast<volatile Word*>(word);
  }
}

/// Does the same for a word of `width` bytes, which is 4 or 8.
__device__ __forceinline__ std::uint64_t apply_on_gpu(void* word, unsigned width, Operator op,
                                                      std::uint64_t operand, std::uint64_t expected) {
  if (width == 8)
    return apply_on_gpu<unsigned long long>(static_cast<unsigned long long*>(word), op, operand, expected);
  return apply_on_gpu(static_cast<unsigned*>(word), op, static_cast<unsigned>(operand),
                      static_cast<unsigned>(expected));
}

}  // namespace farheap::impl
