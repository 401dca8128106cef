// Compares data that has been moved with what was sent.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <vector>

namespace farheap {

/// Returns how many elements of `found` differ from those at the start of `expected`.
template <class Element>
std::size_t count_differences(const std::vector<Element>& found, const std::vector<Element>& expected) {
  if (std::equal(found.begin(), found.end(), expected.begin())) return 0;
  return std::transform_reduce(found.begin(), found.end(), expected.begin(), std::size_t{0}, std::plus(),
                               std::not_equal_to());
}

}  // namespace farheap
