// The communicators that the program holds. A stale or foreign handle gives an error instead of a crash.
#pragma once

#include "client/compat/nccl/src/communicator.hpp"

namespace farheap::nccl {

/// Returns the program's handle, which is null for a null communicator.
ncclComm_t hand_over(std::shared_ptr<Communicator> communicator);
/// Throws unless the program holds `handle`.
std::shared_ptr<Communicator> find_communicator(ncclComm_t handle);

/// Waits for the communicator's operations, and frees it.
void destroy_communicator(ncclComm_t handle);
/// Frees it within a few seconds, whatever it is doing. The other ranks see a failure only if they need this
/// one.
void abort_communicator(ncclComm_t handle);

}  // namespace farheap::nccl
