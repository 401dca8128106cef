/// @file
/// The comparisons that a wait on words can make. Programs get them by including farheap/words.hpp.
#pragma once

#include "farheap/types/standard.hpp"

namespace farheap {

/// How a wait compares a word with a value.
enum class Compare {
  equal,      ///< The word equals the value.
  not_equal,  ///< The word differs from the value.
  greater,    ///< The word is greater than the value.
  at_least,   ///< The word is greater than or equal to the value.
  less,       ///< The word is less than the value.
  at_most     ///< The word is less than or equal to the value.
};

/// Returns whether `word` satisfies the comparison with `value`.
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

}  // namespace farheap
