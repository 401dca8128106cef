// What the trials on a GPU share: a stream that times its work, and data that can be told from any other.
#pragma once

#include <cuda_runtime.h>

#include "pair.hpp"

namespace peers {

constexpr std::size_t kLong = 64 * kMiB;

inline void check(cudaError_t error) {
  if (error != cudaSuccess) require(false, std::string("use the GPU: ") + cudaGetErrorString(error));
}

template <class Value>
Value* allocate_plainly(std::size_t count) {
  Value* values = nullptr;
  check(cudaMalloc(&values, count * sizeof(Value)));
  return values;
}

/// Byte `index` of the data numbered `seed`.
struct Pattern {
  using Value = unsigned char;
  std::uint64_t seed;
  __device__ Value operator()(std::size_t index) const { return ((index + 1) * kStride >> 56U) + seed; }
};

/// Small whole numbers, so that a sum is exact in any order. Those of scales 1 and 2 sum to those of scale 3.
struct Summands {
  using Value = float;
  int scale;
  __device__ Value operator()(std::size_t index) const {
    return static_cast<float>(scale * (1 + index % 1021));
  }
};

template <class Data>
__global__ void fill_with(typename Data::Value* values, std::size_t count, Data data) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    values[i] = data(i);
}

template <class Data>
__global__ void compare_with(const typename Data::Value* values, std::size_t count, Data data,
                             bool* differs) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    if (values[i] != data(i)) *differs = true;
  }
}

/// It lasts as long as the process.
class Gpu {
 public:
  explicit Gpu(const Group& group) {
    int gpus = 0;
    check(cudaGetDeviceCount(&gpus));
    check(cudaSetDevice(group.rank() % gpus));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&end_));
    check(cudaMallocHost(&differs_, sizeof *differs_));
  }

  void finish() const {
    check(cudaGetLastError());
    check(cudaStreamSynchronize(stream));
  }

  /// The seconds that the stream takes over what `enqueue` gives it.
  template <class Enqueue>
  double time(Enqueue enqueue) const {
    check(cudaEventRecord(start_, stream));
    enqueue();
    check(cudaEventRecord(end_, stream));
    finish();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, end_));
    return milliseconds / 1e3;
  }

  template <class Data>
  void fill(void* values, std::size_t count, Data data) const {
    fill_with<<<256, 256, 0, stream>>>(static_cast<typename Data::Value*>(values), count, data);
    finish();
  }

  template <class Data>
  void expect(const void* values, std::size_t count, Data data, const std::string& work) const {
    *differs_ = false;
    compare_with<<<256, 256, 0, stream>>>(static_cast<const typename Data::Value*>(values), count, data,
                                          differs_);
    finish();
    require(!*differs_, "find the right data after " + work);
  }

  template <class Value>
  Value read(const Value* value) const {
    Value copy{};
    check(cudaMemcpyAsync(&copy, value, sizeof copy, cudaMemcpyDeviceToHost, stream));
    finish();
    return copy;
  }

  cudaStream_t stream = nullptr;

 private:
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
  bool* differs_ = nullptr;
};

/// The two ranks sum `bytes` of floats. `all_reduce(to, from, count)` enqueues that once.
template <class AllReduce>
double time_all_reduce(const Pair& pair, const Gpu& gpu, void* to, void* from, std::size_t bytes,
                       AllReduce all_reduce) {
  const std::size_t count = bytes / sizeof(float);
  const int repeats = bytes < kMiB ? 100 : 1;
  gpu.fill(from, count, Summands{pair.rank() + 1});
  gpu.fill(to, count, Summands{0});
  pair.meet();
  const double seconds = pair.median([&] {
    return gpu.time([&] {
      for (int i = 0; i < repeats; ++i) all_reduce(static_cast<float*>(to), static_cast<float*>(from), count);
    });
  });
  gpu.expect(to, count, Summands{3}, "an all-reduce");
  return seconds / repeats;
}

/// Rank 0 sends `bytes` to rank 1. `transfer` enqueues this rank's side of that.
template <class Transfer>
double time_send(const Pair& pair, const Gpu& gpu, void* to, void* from, std::size_t bytes,
                 Transfer transfer) {
  gpu.fill(from, bytes, Pattern{1});
  gpu.fill(to, bytes, Pattern{2});
  pair.meet();
  const double seconds = pair.median([&] { return gpu.time(transfer); });
  if (!pair.leads()) gpu.expect(to, bytes, Pattern{1}, "a send");
  return seconds;
}

}  // namespace peers
