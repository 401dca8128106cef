// A kernel for the tests of linking. It has as many threads as a block can, and no launch bounds, so it
// starts only if the calls leave it within 64 registers. A reduction does that only with -rdc.
#include <nvshmem.h>

#ifdef __CUDACC_RDC__
__device__ int own_mark();
#else
#include "tests/client/compat/nvshmem/own_mark.cu"
#endif

extern "C" __global__ void say_hello(int* inbox) {
  int* row = inbox + 1024;
  row[threadIdx.x] = nvshmem_my_pe();
#ifdef __CUDACC_RDC__
  nvshmemx_int_sum_reduce_block(NVSHMEM_TEAM_WORLD, row, row, 1024);
#else
  nvshmemx_barrier_all_block();
  for (int pe = 0; pe < nvshmem_n_pes(); ++pe) row[threadIdx.x] += pe != nvshmem_my_pe() ? pe : 0;
#endif
  row[threadIdx.x] += own_mark();
  nvshmemx_int_put_block(inbox, row, 1024, (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

extern "C" __attribute__((visibility("default"))) int say_hello_and_finish(int* inbox) {
  say_hello<<<1, 1024>>>(inbox);
  const cudaError_t error = cudaGetLastError();
  return error != cudaSuccess ? error : cudaDeviceSynchronize();
}
