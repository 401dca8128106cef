// An endpoint's own side of its transfers: its GPU, and which memory it has exported and so can leave to the
// daemon.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "client/src/rma/host_caller.hpp"
#include "farheap/endpoint.h"

namespace farheap::client {

struct LocalBuffer {
  std::byte* data;
  std::uint64_t bytes;
  GpuContext* gpu = nullptr;  ///< null for host memory
  impl::Address exported = {};

  static LocalBuffer on_host(const void* data, std::uint64_t bytes) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), bytes};
  }
  bool is_exported() const { return exported.region != impl::Region::none; }
  LocalBuffer slice(std::uint64_t offset, std::uint64_t count) const {
    return {data + offset, count, gpu, {exported.region, exported.offset + offset}};
  }
  /// One side may be on a GPU, or both.
  void copy_from(const LocalBuffer& source) const;
};

/// Buffers, end to end.
class Parts {
 public:
  void add(const LocalBuffer& part);
  const std::vector<LocalBuffer>& all() const { return parts_; }
  std::uint64_t bytes() const { return ends_.empty() ? 0 : ends_.back(); }
  /// As much of those bytes as the part at `offset` has.
  LocalBuffer at(std::uint64_t offset, std::uint64_t most) const;
  /// Calls `use` with each slice of those bytes, and how far into them it is.
  template <class Use>
  void each(std::uint64_t offset, std::uint64_t bytes, Use use) const {
    for (std::uint64_t done = 0; done < bytes;) {
      const LocalBuffer slice = at(offset + done, bytes - done);
      use(slice, done);
      done += slice.bytes;
    }
  }

 private:
  std::vector<LocalBuffer> parts_;
  std::vector<std::uint64_t> ends_;
};

/// Any thread may use it.
class LocalMemory {
 public:
  /// If need be it binds the GPU that has `memory`, or else the calling thread's current one.
  GpuContext& gpu(const void* memory = nullptr);
  /// Likewise, but a thread that has chosen no GPU binds the one with this UUID, if it can see that.
  GpuContext& gpu_near(const std::string& uuid);

  void add_export(const LocalBuffer& memory);
  void remove_export(impl::Region region);
  /// Throws for what cannot be a buffer.
  LocalBuffer describe(void* pointer, std::uint64_t bytes);
  /// As it is now: its export may have been withdrawn since it was described.
  LocalBuffer refreshed(LocalBuffer local);

 private:
  std::recursive_mutex mutex_;
  std::unique_ptr<GpuContext> gpu_;
  using Exports = std::multimap<const std::byte*, LocalBuffer>;

  Exports exports_;
  std::map<impl::Region, Exports::iterator> exports_by_region_;
};

}  // namespace farheap::client
