// The CUDA runtime as tests use it.
#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

namespace farheap::testing {

/// Throws if a call of the CUDA runtime has failed.
inline void check_cuda(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// Waits for all kernels, and throws if one could not be launched or has faulted.
inline void finish_kernels() {
  check_cuda(cudaGetLastError());
  check_cuda(cudaDeviceSynchronize());
}

/// A copy of `values` in memory from cudaMalloc.
template <class T>
std::shared_ptr<T> upload(const std::vector<T>& values) {
  T* data = nullptr;
  check_cuda(cudaMalloc(&data, values.size() * sizeof(T) + 1));
  check_cuda(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  // From pageable memory that call can return before the data has arrived, and a non-blocking stream would
  // not wait for it.
  check_cuda(cudaStreamSynchronize(nullptr));
  return {data, cudaFree};
}

/// A copy on the host of `count` elements of GPU memory.
template <class T>
std::vector<T> download(const T* data, std::size_t count) {
  std::vector<T> values(count);
  check_cuda(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

}  // namespace farheap::testing
