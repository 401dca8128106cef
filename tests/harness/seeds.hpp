// The seeds of random tests. FARHEAP_TEST_SEEDS sets how many a test tries, and FARHEAP_TEST_FIRST_SEED the
// first of them.
#pragma once

#include <cstdint>
#include <functional>

namespace farheap::testing {

/// The value of FARHEAP_TEST_SEEDS, or else `by_default`.
std::uint64_t seed_count(std::uint64_t by_default);

/// Calls `round` with consecutive seeds, and stops at the first failure, whose message names its seed.
void for_each_seed(std::uint64_t default_first, std::uint64_t default_count,
                   const std::function<void(std::uint64_t)>& round);

}  // namespace farheap::testing
