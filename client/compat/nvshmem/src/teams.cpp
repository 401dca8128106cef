// The exported calls for teams and collectives.
#include "client/compat/nvshmem/src/modules.hpp"
#include "client/compat/nvshmem/src/outcomes.hpp"

using namespace farheap;
using namespace farheap::nvshmem;

namespace {

compat::Teams::Child child_with(const nvshmem_team_config_t* config, long mask) {
  return {config != nullptr && (mask & NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS) != 0 ? config->num_contexts
                                                                                   : 0};
}

nvshmem_team_t published(int number) {
  if (GpuState* part = find_gpu_state(); part != nullptr && number != NVSHMEM_TEAM_INVALID)
    part->publish_team(number);
  return number;
}

}  // namespace

int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride, int size,
                               const nvshmem_team_config_t* config, long mask, nvshmem_team_t* team) {
  const char* call = __func__;
  return or_die(call, [&] {
    gpu_state_if_chosen();
    auto child = child_with(config, mask);
    const bool has_split = Runtime::get().teams().split_strided(call, parent, start, stride, size, child);
    *team = published(child.number);
    return has_split ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_INVALID_VALUE;
  });
}

int nvshmem_team_split_2d(nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
                          long x_mask, nvshmem_team_t* x_team, const nvshmem_team_config_t* y_config,
                          long y_mask, nvshmem_team_t* y_team) {
  const char* call = __func__;
  return or_die(call, [&] {
    gpu_state_if_chosen();
    auto row = child_with(x_config, x_mask);
    auto column = child_with(y_config, y_mask);
    const bool has_split = Runtime::get().teams().split_2d(call, parent, xrange, row, column);
    *x_team = published(row.number);
    *y_team = published(column.number);
    return has_split ? NVSHMEMX_SUCCESS : NVSHMEMX_ERROR_INVALID_VALUE;
  });
}

void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t* config) {
  or_die(__func__, [&] { *config = {1, Runtime::get().teams().contexts(team)}; });
}

void nvshmem_team_destroy(nvshmem_team_t team) {
  or_die(__func__, [&] {
    Runtime::get().teams().destroy(team);
    published(team);
  });
}

farheap_team* farheap_nvshmem_team(const char* call, nvshmem_team_t team) {
  return or_die(call, [&] { return Runtime::get().teams().find(team); });
}

void farheap_nvshmem_run(const char* call, nvshmem_team_t team, const farheap_collective* collective,
                         CUstream_st* const* stream) {
  or_die(call, [&] {
    farheap_team* found = Runtime::get().teams().at(team);
    if (stream == nullptr) {
      gpu_state_if_chosen();
      return compat::run(found, *collective);
    }
    gpu_state();
    must(farheap_stream_run(found, collective, *stream));
  });
}
