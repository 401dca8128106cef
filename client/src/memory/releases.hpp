// A rank's live allocations, and those that it has released but not yet reported to the daemon.
//
// Destructors and garbage collectors release memory, so a release only queues the allocation. The next
// allocation reports those that the rank's GPU has finished with. A rank without a GPU also reports at each
// heartbeat of its daemon. A rank with a GPU cannot do that, because asking a GPU what it has finished
// breaks any graph capture in progress.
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

/// Any thread may call `release` at any time. Only one thread at a time may call `take_settled`,
/// `settling_bytes` and `take_completed`.
class Releases {
 public:
  /// Records a new allocation.
  void add_live(const void* pointer, const wire::Extent& extent, bool is_workspace);
  /// Records that the rank has departed from a team, so that the team's workspace is treated like any other
  /// allocation.
  void note_departure(const void* workspace);
  /// Queues an allocation. It returns false unless a live allocation starts at `pointer`.
  bool release(const void* pointer);

  /// Removes and returns the released allocations that no kernel can still be using. `gpu` is null if the
  /// rank has none.
  std::vector<wire::Extent> take_settled(const cuda::Gpu* gpu);
  /// Returns the size of the allocations that `take_settled` has had to leave queued.
  std::uint64_t settling_bytes() const { return settling_bytes_; }
  /// For a rank without a GPU: removes and returns the released allocations whose earlier operations have all
  /// completed. `started` and `completed` count the rank's operations. It leaves the workspaces of teams that
  /// the rank has not departed from.
  std::vector<wire::Extent> take_completed(const std::function<std::uint64_t()>& started,
                                           std::uint64_t completed);

  /// Whether the GPU is known to have finished all its work. It waits at most 10 ms.
  static bool is_idle(const cuda::Gpu& gpu);

 private:
  /// Marks all the work that a GPU's context had been given when it was made.
  class Checkpoint;

  struct Live {
    wire::Extent extent;
    bool is_workspace;
  };

  struct Batch {
    std::shared_ptr<Checkpoint> checkpoint;  // null until the GPU's work has been marked
    std::vector<wire::Extent> extents;
  };

  std::mutex mutex_;
  std::map<const void*, Live> live_;
  std::vector<wire::Extent> released_arrays_;
  std::vector<wire::Extent> released_workspaces_;
  // The first `marked_` released arrays were released when no more than `mark_` operations had been started.
  std::size_t marked_ = 0;
  std::uint64_t mark_ = 0;
  std::deque<Batch> settling_;  // these two are not under the mutex
  std::uint64_t settling_bytes_ = 0;
};

}  // namespace farheap::client
