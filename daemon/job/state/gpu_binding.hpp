// Gives a rank its GPU, and finds the paths between that GPU and those of the job's other ranks on this node.
// A rank that reattaches gets them in the same way as one that binds a GPU.
#pragma once

#include <memory>
#include <string>

#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

/// Records the rank's GPU, and chooses the rank's NICs for that GPU. It does not tell the worker.
void assign_gpu(JobState& job, Rank rank, std::shared_ptr<GpuQueue> gpu_queue);

/// Records the paths between the GPU that the rank has been assigned and those of the node's other ranks. It
/// then calls `done`, unless the job is over.
void find_gpu_paths(JobState& job, Rank rank, const Done& done);

/// Records that the rank reaches another through the proxy, whatever their path says.
void note_failed_mapping(JobState& job, Rank rank, const wire::MappingFailed& report);

/// Returns a warning if the rank, which sees `visible_gpus`, is the first too many on its GPU. Otherwise it
/// returns "".
std::string warn_of_shared_gpu(const JobState& job, Rank rank, std::uint32_t visible_gpus);

}  // namespace farheap::daemon
