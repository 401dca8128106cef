#include "client/compat/nvshmem/src/shared_team.hpp"

#include "client/compat/nvshmem/src/modules.hpp"

namespace farheap::nvshmem {
namespace {

bool is_shared_team_final = false;

}  // namespace

void start_shared_team() {
  is_shared_team_final = false;
  int has_gpu = find_gpu_state() != nullptr ? 1 : 0;
  compat::run(Runtime::get().teams().at(NVSHMEM_TEAM_SHARED), all_reduce(&has_gpu, &has_gpu, 1, Reduce::min));
  if (has_gpu != 0) shrink_shared_team();
}

/// If the split finds no memory, it does so on all PEs of the node, and their next allocation tries again.
void shrink_shared_team() {
  if (is_shared_team_final) return;
  farheap_team* node = Runtime::get().teams().at(NVSHMEM_TEAM_SHARED);
  farheap_team* island = nullptr;
  const farheap_status status = farheap_split_by_gpu_access(node, &island);
  if (status == FARHEAP_EXHAUSTED) return;
  must(status);
  is_shared_team_final = true;
  if (farheap_team_size(island) == farheap_team_size(node)) return farheap_team_release(island);
  Runtime::get().teams().redefine(NVSHMEM_TEAM_SHARED, island);
  gpu_state().publish_team(NVSHMEM_TEAM_SHARED);
}

}  // namespace farheap::nvshmem
