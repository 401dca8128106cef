// One collective call of the sweep, as collective.py describes and writes it.
#pragma once

#include "shape.hpp"

namespace peers {

enum class Exchange { barrier, broadcast, all_gather, all_to_all, reduce_scatter, all_reduce };
inline constexpr std::array kExchangeNames{"barrier",    "broadcast",      "all_gather",
                                           "all_to_all", "reduce_scatter", "all_reduce"};

enum class Element { float32, bfloat16, int32 };
inline constexpr std::array kElementNames{"float32", "bfloat16", "int32"};

/// The fields are those of `Collective` in collective.py, which explains them.
struct Collective {
  Exchange operation;
  Scope scope;
  Element element;
  std::size_t bytes = 0;
  int root = 0;

  /// The bytes that a call counts, which are one rank's block if the collective has blocks.
  std::size_t block_bytes(int ranks) const {
    const bool is_whole = operation == Exchange::broadcast || operation == Exchange::all_reduce;
    return is_whole ? bytes : bytes / ranks;
  }
  std::size_t target_bytes(int ranks) const {
    return operation == Exchange::reduce_scatter ? block_bytes(ranks) : bytes;
  }
};

/// Reads the file that is the trial's work. It has one collective on each line.
inline std::vector<Collective> read_collectives(const Trial& trial) {
  std::ifstream file(trial.first_work());
  std::vector<Collective> shapes;
  for (std::string operation, scope, library, element; file >> operation >> scope >> library >> element;) {
    Collective shape{named<Exchange>(kExchangeNames, operation), named<Scope>(kScopeNames, scope),
                     named<Element>(kElementNames, element)};
    file >> shape.bytes >> shape.root;
    require(!file.fail(), "read a shape in " + trial.first_work());
    shapes.push_back(shape);
  }
  require(!shapes.empty(), "find a shape in " + trial.first_work());
  return shapes;
}

/// Returns the median seconds of one call. `time(calls)` makes that many calls in a row and returns the
/// seconds of the slowest rank, so all ranks decide alike. collective_worker.py has the same rule.
template <class Time>
double seconds_per_call(const Trial& trial, Time time) {
  const double least = trial.seconds() / 4;
  time(1);
  std::vector<double> samples;
  unsigned calls = 1;
  for (double total = 0; samples.size() < 3 && total < 25 * trial.seconds();) {
    const double seconds = std::max(time(calls), 1e-6);
    if (seconds < least) {
      calls = static_cast<unsigned>(calls * 1.25 * least / seconds) + 1;
    } else {
      samples.push_back(seconds / calls);
      total += seconds;
    }
  }
  std::sort(samples.begin(), samples.end());
  return samples[(samples.size() - 1) / 2];
}

}  // namespace peers
