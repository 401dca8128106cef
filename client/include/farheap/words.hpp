/// @file
/// Describes atomics and waits on words. The same descriptions work on the host, on a stream and in a kernel:
///
///     auto ticket = fabric.fetch(farheap::atomic::add(next, 1), owner);
///     job.wait(farheap::any_of(flags, count, farheap::Compare::at_least, round).indices_to(&ready));
#pragma once

#include "farheap/types.hpp"
#include "farheap/types/compare.hpp"

namespace farheap {

/// An atomic on an aligned word of 32 or 64 bits in an allocation. It is atomic with farheap's other atomics
/// on that word, but not with plain stores or the atomics of CUDA or C++.
template <class Word>
struct Update : farheap_update {
  static_assert(sizeof(Word) == 4 || sizeof(Word) == 8, "atomics are on 32 or 64 bits");

  /// Describes `atomic` on `target` with the operand `value`. `from` is what a compare-and-swap expects.
  FARHEAP_ANYWHERE Update(farheap_atomic atomic, const Word* target, Word value, Word from = {})
      : farheap_update{atomic, impl::type_of<Word>(), const_cast<Word*>(target),
                       impl::reinterpret<std::uint64_t>(value), impl::reinterpret<std::uint64_t>(from)} {}
};

/// The functions that describe atomics. They do nothing until their result is passed to `apply`, `fetch` or
/// `put_signal`.
namespace atomic {

/// Leaves the word unchanged. Pass it to `fetch` to read the word atomically.
template <class Word>
FARHEAP_ANYWHERE Update<Word> read(const Word* word) {
  return {FARHEAP_ATOMIC_READ, word, Word{}};
}
/// Stores `value`. Passed to `fetch`, it is a swap.
template <class Word>
FARHEAP_ANYWHERE Update<Word> set(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_SET, word, value};
}
/// Adds `value` to an integer, a `float` or a `double`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> add(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_ADD, word, value};
}
/// Replaces an integer by its bitwise AND with `value`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_and(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_AND, word, value};
}
/// Replaces an integer by its bitwise OR with `value`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_or(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_OR, word, value};
}
/// Replaces an integer by its bitwise XOR with `value`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_xor(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_XOR, word, value};
}
/// Stores `value` if the word's bits equal those of `expected`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> compare_swap(Word* word, impl::Exactly<Word> expected,
                                           impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_COMPARE_SWAP, word, value, expected};
}

}  // namespace atomic

/// A condition on this rank's own integer words in an allocation. The thread or kernel that waits must be
/// able to address the arrays that are passed to the methods.
struct Watch : farheap_watch {
  /// Compares `length` words from `first` with the value `with`. `until`, `all_of`, `any_of` and `some_of`
  /// are shorter ways to write this.
  template <class Word>
  FARHEAP_ANYWHERE Watch(farheap_need how_many, const Word* first, std::size_t length, Compare how, Word with)
      : farheap_watch{how_many,
                      impl::type_of<Word>(),
                      static_cast<farheap_compare>(how),
                      first,
                      length,
                      static_cast<std::uint64_t>(with),
                      nullptr,
                      nullptr,
                      nullptr} {
    static_assert(std::is_integral_v<Word>, "waits are on integers");
  }

  /// Returns a copy that compares each word with its own value in `each`, an array of the words' type.
  FARHEAP_ANYWHERE Watch against(const void* each) const { return with(&Watch::values, each); }
  /// Returns a copy that ignores each word whose entry in `mask` is not 0.
  FARHEAP_ANYWHERE Watch skipping(const int* mask) const { return with(&Watch::skip, mask); }
  /// Returns a copy that writes the indices of the words that it finds to `list`.
  FARHEAP_ANYWHERE Watch indices_to(std::size_t* list) const { return with(&Watch::indices, list); }

 private:
  template <class Field>
  FARHEAP_ANYWHERE Watch with(Field farheap_watch::*field, Field setting) const {
    Watch changed = *this;
    changed.*field = setting;
    return changed;
  }
};

/// The condition that one word satisfies the comparison.
template <class Word>
FARHEAP_ANYWHERE Watch until(const Word* word, Compare compare, impl::Exactly<Word> value) {
  return {FARHEAP_ALL, word, 1, compare, value};
}
/// The condition that all `count` words satisfy the comparison.
template <class Word>
FARHEAP_ANYWHERE Watch all_of(const Word* words, std::size_t count, Compare compare,
                              impl::Exactly<Word> value = 0) {
  return {FARHEAP_ALL, words, count, compare, value};
}
/// The condition that at least one word satisfies the comparison. The wait reports the first such word.
template <class Word>
FARHEAP_ANYWHERE Watch any_of(const Word* words, std::size_t count, Compare compare,
                              impl::Exactly<Word> value = 0) {
  return {FARHEAP_ANY, words, count, compare, value};
}
/// The condition that at least one word satisfies the comparison. The wait reports all such words.
template <class Word>
FARHEAP_ANYWHERE Watch some_of(const Word* words, std::size_t count, Compare compare,
                               impl::Exactly<Word> value = 0) {
  return {FARHEAP_SOME, words, count, compare, value};
}

}  // namespace farheap
