// Gathers rows of features from the ranks that own them, with a warp for each row.
#include <farheap/device.cuh>

#include "gather_kernel.hpp"

namespace {

constexpr int kWarps = 8;  // to a block

// A get from a rank on this node compiles to the warp's own loads. A get from another node is a round trip,
// whose latency the other warps hide: the daemon batches their requests, and each warp copies its own answer
// out of the ring. `get_nbi` into symmetric memory would leave those copies to the daemon, which is faster
// only for long rows.
__global__ void gather_rows(farheap::Device fabric, Gather gather) {
  const std::int64_t place = std::int64_t{blockIdx.x} * kWarps + threadIdx.y;
  if (place >= gather.id_count) return;
  const std::int64_t node = gather.ids[place];
  if (node < 0 || node >= gather.node_count) {
    if (threadIdx.x == 0) atomicMin(gather.first_bad, place);
    return;
  }
  // The result is ignored here. If the job has failed, the host finds out after the kernel.
  fabric.get(farheap::warp, gather.rows + place * gather.row_bytes,
             gather.shard + node / fabric.size() * gather.row_bytes, gather.row_bytes,
             static_cast<int>(node % fabric.size()));
}

}  // namespace

cudaError_t launch(const Gather& gather, farheap_device fabric, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((gather.id_count + kWarps - 1) / kWarps);
  gather_rows<<<blocks, dim3(32, kWarps), 0, stream>>>(fabric, gather);
  return cudaGetLastError();
}
