// The two things that an exported call can do about a failure.
#pragma once

#include "client/compat/nvshmem/src/gpu_state.hpp"

namespace farheap::nvshmem {

/// For a call that has no way to return an error.
template <class Work>
auto or_die(const char* call, Work work) noexcept {
  try {
    return work();
  } catch (...) {
    Runtime::die(call);
  }
}

/// For one that has. It logs the reason. A failed job ends the process all the same.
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

/// Ranks meet in this team to free memory, so that a kernel or a stream can be in a collective of any other.
inline constexpr int kOwnTeam = NVSHMEMX_TEAM_SAME_MYPE_NODE + 1;

}  // namespace farheap::nvshmem
