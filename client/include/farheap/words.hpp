// Describes atomics and waits on words, the same way for the host, a stream and a kernel:
//
//   auto ticket = fabric.fetch(farheap::atomic::add(next, 1), owner);
//   job.wait(farheap::any_of(flags, count, farheap::Compare::at_least, round).indices_to(&ready));
#pragma once

#include "farheap/types.hpp"

namespace farheap {

/// An atomic on an aligned word of 32 or 64 bits in a heap. It is atomic with every other on that word.
template <class Word>
struct Update : farheap_update {
  static_assert(sizeof(Word) == 4 || sizeof(Word) == 8, "atomics are on 32 or 64 bits");

  FARHEAP_ANYWHERE Update(farheap_atomic atomic, const Word* target, Word value, Word from = {})
      : farheap_update{atomic, impl::type_of<Word>(), const_cast<Word*>(target),
                       impl::reinterpret<std::uint64_t>(value), impl::reinterpret<std::uint64_t>(from)} {}
};

namespace atomic {

template <class Word>
FARHEAP_ANYWHERE Update<Word> read(const Word* word) {
  return {FARHEAP_ATOMIC_READ, word, Word{}};
}
/// Fetched, it is a swap.
template <class Word>
FARHEAP_ANYWHERE Update<Word> set(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_SET, word, value};
}
/// For integers, `float` and `double`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> add(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_ADD, word, value};
}
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_and(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_AND, word, value};
}
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_or(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_OR, word, value};
}
template <class Word>
FARHEAP_ANYWHERE Update<Word> bit_xor(Word* word, impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_XOR, word, value};
}
/// Sets the word if its bits are those of `expected`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> compare_swap(Word* word, impl::Exactly<Word> expected,
                                           impl::Exactly<Word> value) {
  return {FARHEAP_ATOMIC_COMPARE_SWAP, word, value, expected};
}

}  // namespace atomic

enum class Compare { equal, not_equal, greater, at_least, less, at_most };

template <class Word>
FARHEAP_ANYWHERE bool holds(Compare compare, Word word, Word value) {
  switch (compare) {
    case Compare::equal:
      return word == value;
    case Compare::not_equal:
      return word != value;
    case Compare::greater:
      return word > value;
    case Compare::at_least:
      return word >= value;
    case Compare::less:
      return word < value;
    default:
      return word <= value;
  }
}

/// A condition on the caller's own integer words in a heap. The arrays that it is given are the caller's to
/// address.
struct Watch : farheap_watch {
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

  /// Compares each word with its own value, of the words' type.
  FARHEAP_ANYWHERE Watch against(const void* each) const { return with(&Watch::values, each); }
  /// Leaves out the words where `mask` is not 0.
  FARHEAP_ANYWHERE Watch skipping(const int* mask) const { return with(&Watch::skip, mask); }
  /// Where to list the words that meet it.
  FARHEAP_ANYWHERE Watch indices_to(std::size_t* list) const { return with(&Watch::indices, list); }

 private:
  template <class Field>
  FARHEAP_ANYWHERE Watch with(Field farheap_watch::*field, Field setting) const {
    Watch changed = *this;
    changed.*field = setting;
    return changed;
  }
};

template <class Word>
FARHEAP_ANYWHERE Watch until(const Word* word, Compare compare, impl::Exactly<Word> value) {
  return {FARHEAP_ALL, word, 1, compare, value};
}
template <class Word>
FARHEAP_ANYWHERE Watch all_of(const Word* words, std::size_t count, Compare compare,
                              impl::Exactly<Word> value = 0) {
  return {FARHEAP_ALL, words, count, compare, value};
}
/// Finds the first that meets it.
template <class Word>
FARHEAP_ANYWHERE Watch any_of(const Word* words, std::size_t count, Compare compare,
                              impl::Exactly<Word> value = 0) {
  return {FARHEAP_ANY, words, count, compare, value};
}
/// Finds all that meet it, once one does.
template <class Word>
FARHEAP_ANYWHERE Watch some_of(const Word* words, std::size_t count, Compare compare,
                               impl::Exactly<Word> value = 0) {
  return {FARHEAP_SOME, words, count, compare, value};
}

}  // namespace farheap
