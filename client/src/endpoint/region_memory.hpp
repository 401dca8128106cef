// The memory of a region as this process maps it. A forked child inherits the mapping if it is of host
// memory.
#pragma once

#include "client/src/endpoint/local_memory.hpp"
#include "client/src/memory/sharing.hpp"

namespace farheap::client {

class RegionMemory {
 public:
  /// On the host if `gpu` is null, which outlives this otherwise.
  RegionMemory(const Descriptor& memory, std::uint64_t bytes, GpuContext* gpu);
  RegionMemory(const RegionMemory&) = delete;
  RegionMemory& operator=(const RegionMemory&) = delete;
  /// Waits for the GPU, as cudaFree does.
  ~RegionMemory();

  /// New zeroed memory. What the daemon needs of it goes into `shared`.
  static std::unique_ptr<RegionMemory> make(std::uint64_t bytes, GpuContext* gpu, Shared& shared);

  const LocalBuffer& whole() const { return whole_; }
  /// For host memory, after a driver has pinned it, which may have withheld it from children.
  void share_with_children() const;

 private:
  Mapping on_host_;
  std::optional<cuda::Reservation> on_gpu_;
  LocalBuffer whole_;
};

}  // namespace farheap::client
