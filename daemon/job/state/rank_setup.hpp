// Makes the rings and the chunks of a rank. A rank that joins and a rank that reattaches get them in the same
// way, and are charged the same.
#pragma once

#include <memory>

#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

/// Maps the ring in `file`, or a new one if `file` is empty. Throws if that exceeds the user's quota.
std::shared_ptr<SharedRing> make_ring(const JobState& job, Producer producer, Descriptor file = {});

/// Returns the thread that sets up the rank's GPU memory or its host memory.
SetupThread& setup_thread_for(const JobState& job, const RankState& state, bool on_gpu);

/// Returns the NICs with which the rank's memory must be registered. A job on one node needs none.
RegistrationPlan registration_plan_for(const JobState& job, const RankState& state);

/// A chunk that a set-up thread has made.
struct NewChunk {
  std::shared_ptr<Chunk> chunk;
  Attachment file;  ///< It is closed once it has been sent to the ranks.
};

/// Returns a task for `setup_thread_for` that maps the chunk in `file`, or new memory if `file` is empty, and
/// stores the chunk in `made`. The task refers to neither `job` nor `state`, so it may outlive them.
Task make_chunk_task(const JobState& job, const RankState& state, const wire::Extent& extent, Descriptor file,
                     bool is_adopted, const std::shared_ptr<NewChunk>& made);

}  // namespace farheap::daemon
