// Draws a collective call from a seed, makes it, and compares the result with a plain model.
#pragma once

#include <cstdint>

#include "farheap/farheap.hpp"
#include "tests/harness/bytes.hpp"

namespace farheap::testing {

/// What the ranks agree on before they draw the rest of a call.
struct CallPlan {
  farheap_pattern pattern;
  std::size_t most_bytes;  ///< Of the longer buffer. The call has at least half as many, if its ranks allow.
  std::uint64_t seed;
  bool is_symmetric;   ///< Whether all ranks use the same places in the heap. If not, each picks its own.
  bool mixes_callers;  ///< Whether each rank picks its own kind of caller, instead of all picking the same.
  int ranks_on_streams = 0;  ///< This many of the first ranks call on a stream in any case.
};

/// The memory that the calls of one job use.
class CollectiveModel {
 public:
  /// Every rank of the job must call it. With GPU memory, streams and kernels make calls too.
  CollectiveModel(Job& job, Memory memory, std::size_t most_bytes);

  /// Every rank of the team must call it with the same plan.
  void check(const Team& team, const CallPlan& plan);

 private:
  Job& job_;
  bool uses_kernels_;
  std::size_t room_;  // for each buffer
  Array<std::size_t> counts_;
  Array<Byte> heap_;
  std::shared_ptr<Byte> own_;  // ordinary memory of the same kind
};

}  // namespace farheap::testing
