// A rank's live allocations, and those on their way back to the heap.
//
// Destructors and garbage collectors release memory, so releasing only queues. The next allocation reports
// what the rank's GPU has since finished with. A rank with no GPU also reports when its daemon's heartbeat
// comes. One with a GPU cannot, since asking a GPU what it has finished breaks any graph capture that is
// under way.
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

class Releases {
 public:
  void add_live(const void* pointer, const wire::Extent& extent, bool is_workspace);
  /// The rank has departed from the team, so its workspace is now like any allocation.
  void note_departure(const void* workspace);
  /// Any thread may call this at any time. Returns false unless `pointer` starts a live allocation.
  bool release(const void* pointer);

  // One thread at a time calls these three.
  /// Those that no kernel can still be using. `gpu` is null if none is bound.
  std::vector<wire::Extent> take_settled(const cuda::Gpu* gpu);
  /// The size of those that it has left.
  std::uint64_t settling_bytes() const { return settling_bytes_; }
  /// For a rank with no GPU. `started` and `completed` count its operations. Those that were released before
  /// an operation that is now complete, but for the workspaces of teams that the rank has yet to depart from.
  std::vector<wire::Extent> take_completed(const std::function<std::uint64_t()>& started,
                                           std::uint64_t completed);

  /// Whether the GPU is known to have finished all its work. It is not waited for.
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
  // The first `marked_` of those arrays were released when no more than `mark_` operations had been started.
  std::size_t marked_ = 0;
  std::uint64_t mark_ = 0;
  std::deque<Batch> settling_;  // these two are not under the mutex
  std::uint64_t settling_bytes_ = 0;
};

}  // namespace farheap::client
