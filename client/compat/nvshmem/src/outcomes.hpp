// The two things that an exported call can do about a failure.
#pragma once

#include "client/compat/nvshmem/src/gpu_state.hpp"

namespace farheap::nvshmem {

/// Runs `work` for a call that cannot return an error. A failure ends the process.
template <class Work>
auto or_die(const char* call, Work work) noexcept {
  try {
    return work();
  } catch (...) {
    Runtime::die(call);
  }
}

/// Runs `work` for a call that returns a status, and logs any failure. A failed job still ends the process.
template <class Work>
int or_status(const char* call, Work work) noexcept {
  return or_die(call, [&]() -> int {
    try {
      work();
      return NVSHMEMX_SUCCESS;
    } catch (const Failure& failure) {
      if (failure.code() == Code::job_failed) throw;
      Runtime::log(call, failure.what());
      if (failure.code() == Code::exhausted) return NVSHMEMX_ERROR_OUT_OF_MEMORY;
      return failure.code() == Code::invalid_argument ? NVSHMEMX_ERROR_INVALID_VALUE
                                                      : NVSHMEMX_ERROR_INTERNAL;
    }
  });
}

/// The team whose barrier precedes a release of memory. The program never uses it, so kernels and streams can
/// meanwhile be in a collective of any other team.
inline constexpr int kOwnTeam = NVSHMEMX_TEAM_SAME_MYPE_NODE + 1;

}  // namespace farheap::nvshmem
