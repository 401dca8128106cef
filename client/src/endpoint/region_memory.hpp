// The memory of a region as this process maps it. A forked child inherits a mapping of host memory.
#pragma once

#include "client/src/endpoint/local_memory.hpp"
#include "client/src/memory/sharing.hpp"

namespace farheap::client {

/// Owns the mapping.
class RegionMemory {
 public:
  /// Maps host memory if `gpu` is null. Otherwise it maps GPU memory, and `gpu` must outlive the mapping.
  RegionMemory(const Descriptor& memory, std::uint64_t bytes, GpuContext* gpu);
  RegionMemory(const RegionMemory&) = delete;
  RegionMemory& operator=(const RegionMemory&) = delete;
  /// For GPU memory it waits for this process's GPU work, as cudaFree does.
  ~RegionMemory();

  /// Creates and maps zeroed memory, and adds to `shared` what the daemon needs to map it too.
  static std::unique_ptr<RegionMemory> make(std::uint64_t bytes, GpuContext* gpu, Shared& shared);

  const LocalBuffer& whole() const { return whole_; }
  /// Lets forked children inherit the host memory again. A driver that pins memory may turn that off.
  void share_with_children() const;

 private:
  Mapping on_host_;
  std::optional<cuda::Reservation> on_gpu_;
  LocalBuffer whole_;
};

}  // namespace farheap::client
