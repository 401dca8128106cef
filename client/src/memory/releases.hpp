// A rank's live allocations, and those that it has released but not yet reported to the daemon.
//
// Destructors and garbage collectors release memory, so a release only queues the allocation. The next
// request to the daemon reports those that the rank's GPU has finished with. A rank without a GPU also
// reports at each heartbeat of its daemon. A rank with a GPU cannot do that, because asking a GPU what it has
// finished breaks any graph capture in progress.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "common/cuda/gpu.hpp"
#include "proto/attach.pb.h"

namespace farheap::client {

/// An allocation as the program has it, which may be a part of what the daemon has allocated.
struct Allocation {
  enum class Kind {
    small,      ///< Its release can wait to be reported with others.
    large,      ///< Its release must be reported at the next allocation. Adopted memory counts as large.
    workspace,  ///< Likewise, and the rank has yet to depart from its team.
  };

  wire::Extent extent;
  Kind kind;
  std::uint64_t answer;  ///< numbers the daemon's answer from which the extent comes
};

/// Returns the extents of the allocations. Those that touch and come from the same answer are joined.
std::vector<wire::Extent> join_extents(std::vector<Allocation> allocations);

/// Any thread may call `release` at any time. Only one thread at a time may call `take_settled`,
/// `settling_bytes` and `take_completed`.
class Releases {
 public:
  /// Records a new allocation.
  void add_live(const void* pointer, Allocation allocation);
  /// Records that the rank has departed from a team, so that the team's workspace is treated like any other
  /// allocation.
  void note_departure(const void* workspace);
  /// Queues an allocation. It returns false unless a live allocation starts at `pointer`.
  bool release(const void* pointer);
  /// Returns how many allocations are live.
  std::size_t live() const;
  /// Whether all releases that are yet to be taken are small ones, of at most `bytes` in all.
  bool has_only_small(std::uint64_t bytes) const;

  /// Removes and returns the released allocations that no kernel can still be using. `gpu` is null if the
  /// rank has none.
  std::vector<Allocation> take_settled(const cuda::Gpu* gpu);
  /// Returns the size of the allocations that `take_settled` has had to leave queued.
  std::uint64_t settling_bytes() const { return settling_bytes_; }
  /// For a rank without a GPU: removes and returns the released allocations whose earlier operations have all
  /// completed. `started` and `completed` count the rank's operations. It leaves the workspaces of teams that
  /// the rank has not departed from.
  std::vector<Allocation> take_completed(const std::function<std::uint64_t()>& started,
                                         std::uint64_t completed);

  /// Whether the GPU is known to have finished all its work. It waits at most 10 ms.
  static bool is_idle(const cuda::Gpu& gpu);

 private:
  /// Marks all the work that a GPU's context had been given when it was made.
  class Checkpoint;

  struct Batch {
    std::shared_ptr<Checkpoint> checkpoint;  // null until the GPU's work has been marked
    std::vector<Allocation> allocations;
  };

  /// The caller holds the mutex.
  void note_taken(const std::vector<Allocation>& taken);

  mutable std::mutex mutex_;
  std::map<const void*, Allocation> live_;
  std::vector<Allocation> released_arrays_;
  std::vector<Allocation> released_workspaces_;
  // Of the allocations that are released and not yet taken: the size of the small, and the number of the
  // rest.
  std::uint64_t small_bytes_ = 0;
  std::size_t others_ = 0;
  // The first `marked_` released arrays were released when no more than `mark_` operations had been started.
  std::size_t marked_ = 0;
  std::uint64_t mark_ = 0;
  std::deque<Batch> settling_;  // these two are not under the mutex
  std::uint64_t settling_bytes_ = 0;
};

}  // namespace farheap::client
