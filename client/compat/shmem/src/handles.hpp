// Converts OpenSHMEM's handles. A team's handle is its number plus one. A context's handle has its team's
// handle in the low bits. A context needs no other state, since all of a rank's threads share one ring
// without a lock.
#pragma once

#include "client/compat/runtime/runtime.hpp"
#include "shmem.h"

namespace farheap::shmem {

using compat::must;
using compat::Runtime;

inline constexpr std::uintptr_t kTeamHandles = 1U << 16U;

inline farheap_job* job() { return Runtime::get().job(); }

/// Returns the number of a team in `compat::Teams`.
inline int number_of(shmem_team_t team) {
  return static_cast<int>(std::min(reinterpret_cast<std::uintptr_t>(team), kTeamHandles)) - 1;
}

/// Returns the handle for a team's number.
inline shmem_team_t handle_of(int team) {
  return reinterpret_cast<shmem_team_t>(team + std::uintptr_t{1});  // NOLINT(performance-no-int-to-ptr)
}

/// Returns the number of a context's team.
inline int team_of(shmem_ctx_t ctx) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(ctx) % kTeamHandles) - 1;
}

/// Returns farheap's team for a handle, and throws if there is none.
inline farheap_team* native(shmem_team_t team) { return Runtime::get().teams().at(number_of(team)); }

/// Returns the rank in the job of a PE of the context's team.
int rank_of(shmem_ctx_t ctx, int pe);

/// The element type of the routines that are named by a width, such as shmem_put64.
template <int kBits>
struct Bits {
  std::byte bytes[kBits / 8];
};

}  // namespace farheap::shmem
