// All that a collective needs to know about its team. Kernels compile this in, so a change to it needs a new
// `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/collectives/workspace.hpp"
#include "farheap/impl/job_context.hpp"

namespace farheap::impl {

/// How a team's ranks are spread. A group is up to `kMaxFanOut` ranks of one node, so most nodes are one
/// group. A rank's position is its place in the list of all groups' members.
struct Topology {
  int index;  ///< This rank's, in the team.
  int size;
  int position;
  int group;
  int groups;
  int nodes;
  int smallest_group;
  int largest_group;
  const std::uint16_t* members;       ///< The index at each position.
  const std::uint16_t* positions;     ///< The position of each index.
  const std::uint16_t* group_starts;  ///< The first position of each group, and then `size`.

  /// Whether every rank can exchange with all others in one step.
  FARHEAP_ANYWHERE bool is_flat() const { return size <= kMaxFanOut; }
  FARHEAP_ANYWHERE bool allows_gpu_rounds() const { return nodes == 1 && is_flat(); }
  FARHEAP_ANYWHERE int size_of_group(int which) const {
    return group_starts[which + 1] - group_starts[which];
  }
  FARHEAP_ANYWHERE int place_in_group() const { return position - group_starts[group]; }
  FARHEAP_ANYWHERE int group_at(int wanted) const {
    int low = 0;
    for (int high = groups; high - low > 1;) {
      const int middle = (low + high) / 2;
      (group_starts[middle] <= wanted ? low : high) = middle;
    }
    return low;
  }
};

/// The memory that a team may get after it has been made. The library sets a pointer once, and then its bit
/// in `ready`. They share a sector of the GPU's cache, so a kernel that sees the bit sees the pointer.
struct alignas(32) TeamMemory {
  static constexpr unsigned kGpuWorkspace = 16;

  unsigned char* host_scratch;
  unsigned char* gpu_scratch;
  GpuWorkspace* gpu_workspace;
  std::uint32_t ready;  ///< `Traits::kHostScratch`, `Traits::kGpuScratch` and `kGpuWorkspace`.
  ScratchSizes sizes;
};

struct TeamTable : Topology {
  std::uint32_t label;  ///< 0 or `Fault::kOtherTeam`
  Workspace* workspace;
  const int* ranks;  ///< The job's rank for each index.
  TeamMemory memory;
  /// Each rank's GPU workspace, as this process maps it. They are set before `memory.gpu_workspace`.
  alignas(128) unsigned char* gpu_workspaces[kMaxFanOut];

  FARHEAP_ANYWHERE int rank_at(int where) const { return ranks[members[where]]; }
  /// Returns how far a place in the GPU heap lies past the workspace, which is the same on every rank.
  FARHEAP_ANYWHERE std::int64_t past_gpu_workspace(const void* place) const {
    return static_cast<const unsigned char*>(place) -
           reinterpret_cast<const unsigned char*>(memory.gpu_workspace);
  }
};

static_assert(sizeof(Workspace) == 31488 && sizeof(GpuWorkspace) == 25728 && sizeof(TeamTable) == 256);

}  // namespace farheap::impl
