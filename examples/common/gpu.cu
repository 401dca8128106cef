// Shares a node's GPUs out among its ranks, and turns CUDA's errors into exceptions.
#include <stdexcept>

#include "gpu.hpp"

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace

bool choose_gpu(const farheap::Job& job) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) return false;
  check(cudaSetDevice(job.local_rank() % gpus));
  return true;
}

void finish_kernels(const farheap::Job& job) {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  job.check();
}
