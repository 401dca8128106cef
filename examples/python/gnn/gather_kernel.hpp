// The interface between the operator and its kernel. It includes no PyTorch header, so nvcc compiles it
// quickly.
#pragma once

#include <cuda_runtime_api.h>
#include <farheap/farheap.h>

#include <cstddef>
#include <cstdint>

/// Node `n` is row `n / ranks` of the shard of rank `n % ranks`.
struct Gather {
  std::byte* rows;  ///< the output, with one row for each id
  const std::byte* shard;
  std::size_t row_bytes;
  const std::int64_t* ids;
  std::int64_t id_count;
  std::int64_t node_count;
  /// It starts as `id_count`. The kernel lowers it to the index of the first id that is not a valid node.
  long long* first_bad;
};

cudaError_t launch(const Gather& gather, farheap_device fabric, cudaStream_t stream);
