#include <cuda_bf16.h>

#include "farheap/device.cuh"
#include "tests/harness/kernels.cuh"
#include "tests/system/collective_kernel.hpp"

namespace farheap::testing {
namespace {

template <class T>
__global__ void run_by_size(DeviceTeam team, Collective<T> call) {
  blockDim.x == 1 ? team.run(thread, call) : blockDim.x == 32 ? team.run(warp, call) : team.run(block, call);
}

}  // namespace

void run_in_kernel(const Team& team, const farheap_collective& call, int threads) {
  if (call.type == FARHEAP_BFLOAT16) {
    run_by_size<<<1, threads>>>(team.device(), Collective<__nv_bfloat16>{call});
  } else {
    run_by_size<<<1, threads>>>(team.device(), Collective<std::int32_t>{call});
  }
  finish_kernels();
}

void run_on_a_stream(const Team& team, const farheap_collective& call) {
  team.run(call, cudaStreamPerThread);
  finish_kernels();
}

}  // namespace farheap::testing
