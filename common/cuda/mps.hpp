// Asks NVIDIA's MPS to end the GPU work of one of its clients.
//
// The clients of an MPS server share one GPU context. If a client's process ends while its kernel runs, the
// kernel faults, and every client loses CUDA. MPS can first stop that client alone, but only while the
// driver's threads in it still run.
//
// One thread at a time may call these functions.
#pragma once

#include <sys/types.h>

#include <vector>

namespace farheap::cuda {

/// Returns whether an MPS control daemon has its socket where this process would look for it.
bool has_mps_control();

/// Returns the clients that MPS knows by the same process ids as this process does.
std::vector<pid_t> list_mps_clients();

/// Ends the client's kernels and drops its queued work. Its CUDA calls fail from then on. Returns false if
/// nvidia-cuda-mps-control is not on the PATH, does not know the client, or takes over 4 s. A signal handler
/// may call this, since it takes no lock and allocates nothing.
bool terminate_mps_client(pid_t client);

}  // namespace farheap::cuda
