#include "tests/harness/seeds.hpp"

#include <gtest/gtest.h>

#include <string>

#include "common/environment.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace farheap::testing {

std::uint64_t seed_count(std::uint64_t by_default) {
  const auto count = variable("FARHEAP_TEST_SEEDS");
  return count ? parse_count(*count, 1, 1'000'000) : by_default;
}

void for_each_seed(std::uint64_t default_first, std::uint64_t default_count,
                   const std::function<void(std::uint64_t)>& round) {
  const auto chosen = variable("FARHEAP_TEST_FIRST_SEED");
  const std::uint64_t first = chosen ? std::stoull(*chosen) : default_first;
  const std::uint64_t end = first + seed_count(default_count);
  for (std::uint64_t seed = first; seed < end && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(cat("FARHEAP_TEST_FIRST_SEED=", seed));
    round(seed);
  }
}

}  // namespace farheap::testing
