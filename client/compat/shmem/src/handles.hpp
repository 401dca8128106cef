// What OpenSHMEM's handles stand for. A team's is its number plus one. A context's has its team's handle in
// the low bits, and nothing else matters, since all of a rank's threads share one ring without a lock.
#pragma once

#include "client/compat/runtime/runtime.hpp"
#include "shmem.h"

namespace farheap::shmem {

using compat::must;
using compat::Runtime;

inline constexpr std::uintptr_t kTeamHandles = 1U << 16U;

inline farheap_job* job() { return Runtime::get().job(); }

inline int number_of(shmem_team_t team) {
  return static_cast<int>(std::min(reinterpret_cast<std::uintptr_t>(team), kTeamHandles)) - 1;
}

inline shmem_team_t handle_of(int team) {
  return reinterpret_cast<shmem_team_t>(team + std::uintptr_t{1});  // NOLINT(performance-no-int-to-ptr)
}

inline int team_of(shmem_ctx_t ctx) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(ctx) % kTeamHandles) - 1;
}

inline farheap_team* native(shmem_team_t team) { return Runtime::get().teams().at(number_of(team)); }

/// The job's rank for a PE as `ctx` counts them.
int rank_of(shmem_ctx_t ctx, int pe);

/// The element of the routines that go by width.
template <int kBits>
struct Bits {
  std::byte bytes[kBits / 8];
};

}  // namespace farheap::shmem
