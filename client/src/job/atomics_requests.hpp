// Asks daemons in advance to let this rank's kernels apply atomics to mapped GPU heaps.
//
// A kernel can ask by itself, but its short cuts may not see the answer until the next launch. And the host
// must know the answer before it can queue a stream's signal as a plain atomic.
#pragma once

#include <atomic>

#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Any thread may use it. If the job fails meanwhile, the calls just return.
class AtomicsRequests {
 public:
  explicit AtomicsRequests(JobState& state) : state_(state) {}

  /// Asks about that rank's heap, unless the answer is known or the GPUs have no native atomics between them.
  void ask(int rank);
  /// Call it when the program takes a handle for its kernels.
  void expect_kernels();
  /// Call it when the heaps of further ranks may have been mapped.
  void ask_neighbours();

 private:
  JobState& state_;
  std::atomic<bool> expects_kernels_ = false;
};

}  // namespace farheap::client
