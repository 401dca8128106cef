// Moves checked data, signals and atomics from every rank of a job to every other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "farheap/farheap.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {

/// What went from one rank to another.
struct LinkResult {
  int from;
  int to;
  bool is_direct;
  double bytes_per_second;
  std::uint64_t wrong_bytes;  ///< This includes those that were not yet there when their signal was.
  std::uint64_t lost_signals;
  std::uint64_t lost_atomics;

  bool is_intact() const { return wrong_bytes + lost_signals + lost_atomics == 0; }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkResult, from, to, is_direct, bytes_per_second, wrong_bytes,
                                   lost_signals, lost_atomics)

/// Every rank must call this, and every rank gets the results of all pairs. With GPU memory, the rank's GPU
/// must be current, and kernels make the signals and atomics if the driver can run them.
std::vector<LinkResult> test_links(const Job& job, Memory memory);

/// Returns why the rank, whose GPU must be current, can run none of the library's kernels. It is empty if it
/// can.
std::string find_kernel_problem(const Job& job);

}  // namespace farheap::cli
