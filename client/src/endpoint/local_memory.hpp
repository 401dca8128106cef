// The local side of an endpoint's transfers: its buffers, its GPU, and its exports. The daemon can read and
// write exported memory by itself, so a transfer to or from an export needs no copy.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "client/src/rma/host_caller.hpp"
#include "farheap/endpoint.h"

namespace farheap::client {

/// A range of this process's memory.
struct LocalBuffer {
  std::byte* data;
  std::uint64_t bytes;
  GpuContext* gpu = nullptr;    ///< It is null for host memory.
  impl::Address exported = {};  ///< Where the daemon finds the buffer, if it lies in an export.

  /// Describes host memory that is not exported.
  static LocalBuffer on_host(const void* data, std::uint64_t bytes) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), bytes};
  }
  bool is_exported() const { return exported.region != impl::Region::none; }
  /// Returns `count` bytes from `offset` on, without checking the bounds.
  LocalBuffer slice(std::uint64_t offset, std::uint64_t count) const {
    return {data + offset, count, gpu, {exported.region, exported.offset + offset}};
  }
  /// Copies all of `source` to the start of this buffer. Either of the two may be on a GPU.
  void copy_from(const LocalBuffer& source) const;
};

/// A list of buffers that are addressed as one range of bytes.
class Parts {
 public:
  /// Appends a buffer.
  void add(const LocalBuffer& part);
  const std::vector<LocalBuffer>& all() const { return parts_; }
  std::uint64_t bytes() const { return ends_.empty() ? 0 : ends_.back(); }
  /// Returns up to `most` bytes from `offset` on. It stops at the end of the buffer that holds `offset`.
  LocalBuffer at(std::uint64_t offset, std::uint64_t most) const;
  /// Calls `use(slice, at)` for each contiguous slice of the range. `at` counts from the start of the range.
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
  /// Returns the endpoint's GPU. The first call binds the GPU that holds `memory`, or the calling thread's
  /// current GPU if `memory` is null.
  GpuContext& gpu(const void* memory = nullptr);
  /// Does the same, but a thread that has chosen no GPU binds the one with this UUID, if it can see that GPU.
  GpuContext& gpu_near(const std::string& uuid);

  /// Makes `describe` mark the buffers that lie within `memory` as exported.
  void add_export(const LocalBuffer& memory);
  /// Undoes `add_export`, and does nothing for an unknown region.
  void remove_export(impl::Region region);
  /// Finds out where a buffer of the program is. Throws if it is null or impossibly long.
  LocalBuffer describe(void* pointer, std::uint64_t bytes);
  /// Returns the buffer, no longer marked as exported if its export has been withdrawn meanwhile.
  LocalBuffer refreshed(LocalBuffer local);

 private:
  std::recursive_mutex mutex_;
  std::unique_ptr<GpuContext> gpu_;
  using Exports = std::multimap<const std::byte*, LocalBuffer>;

  Exports exports_;
  std::map<impl::Region, Exports::iterator> exports_by_region_;
};

}  // namespace farheap::client
