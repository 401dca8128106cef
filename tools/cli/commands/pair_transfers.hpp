// Moves data from every rank of a job to every other, times it and checks each byte.
#pragma once

#include <cstdint>
#include <vector>

#include "common/units.hpp"
#include "farheap/farheap.hpp"

namespace farheap::cli {

struct Payload {
  std::uint64_t bytes = 4 * kMiB;
  int count = 10;  ///< how often it goes to each rank
  Memory memory = Memory::host;
};

/// From one rank to another. The figures are medians.
struct PairResult {
  double latency_seconds = 0;  ///< of a get of a word, which is a round trip
  double bytes_per_second = 0;
  std::uint64_t wrong_bytes = 0;
};

/// By origin, and then by target.
using PairResults = std::vector<std::vector<PairResult>>;

/// Collective, and every rank gets all of the results. Rank 0 shows a progress bar if it is to.
PairResults measure_pairs(const Job& job, const Payload& payload, bool shows_progress);

}  // namespace farheap::cli
