// The parts of a job on which teams and stream operations are built. `farheap_job` adds the teams.
#pragma once

#include <utility>

#include "client/src/job/argument_checks.hpp"
#include "client/src/job/atomics_requests.hpp"
#include "client/src/job/host_operations.hpp"
#include "client/src/job/host_waits.hpp"
#include "client/src/job/job_state.hpp"
#include "client/src/job/registrations.hpp"
#include "client/src/job/subjobs.hpp"
#include "client/src/job/survivors.hpp"
#include "client/src/job/symmetric_allocator.hpp"

namespace farheap::client {

/// Each part uses only the parts that are declared before it.
struct Job {
  /// Returns when every rank has joined.
  explicit Job(Identity identity) : state(std::move(identity)) {}

  /// Returns the handle for kernels, and binds a GPU if the rank has none.
  farheap_device device() {
    const farheap_device handle{state.gpu_for_kernels().kernel_context().address, state.rank(), state.size()};
    atomics_requests.expect_kernels();
    return handle;
  }

  JobState state;
  ArgumentChecks checks{state};
  HostOperations operations{state};
  AtomicsRequests atomics_requests{state};
  Survivors survivors{state};
  Subjobs subjobs{state, checks};
  HostWaits waits{state, survivors};
  SymmetricAllocator allocator{state, operations};
  Registrations registrations{state};
};

}  // namespace farheap::client
