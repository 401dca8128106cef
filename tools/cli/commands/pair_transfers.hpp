// Moves data from every rank of a job to every other, times it and checks each byte.
#pragma once

#include <cstdint>
#include <vector>

#include "common/units.hpp"
#include "farheap/farheap.hpp"

namespace farheap::cli {

/// What each rank sends to each other rank.
struct Payload {
  std::uint64_t bytes = 4 * kMiB;
  int count = 10;  ///< The number of transfers to each rank.
  Memory memory = Memory::host;
};

/// The measurements from one rank to another. The times are medians.
struct PairResult {
  double latency_seconds = 0;  ///< The round trip of a get of one word.
  double bytes_per_second = 0;
  std::uint64_t wrong_bytes = 0;
};

/// The results for all pairs, indexed by origin and then by target.
using PairResults = std::vector<std::vector<PairResult>>;

/// Returns bytes that depend on origin, target, pass and position, so stale or misplaced data is detected
/// too.
std::vector<char> make_pattern(std::uint64_t bytes, int from, int to, int pass);

/// Every rank must call this, and every rank gets all the results. With `shows_progress`, rank 0 shows a
/// progress bar.
PairResults measure_pairs(const Job& job, const Payload& payload, bool shows_progress);

}  // namespace farheap::cli
