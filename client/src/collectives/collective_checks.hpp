// Checks a collective's arguments on the host, as far as the host can see them.
#pragma once

#include <span>

#include "client/src/job/job.hpp"
#include "farheap/impl/collectives/executor.hpp"

namespace farheap::client {

/// The buffers of a call that lie in GPU memory. The others are empty.
struct GpuBuffers {
  std::span<const unsigned char> source;
  std::span<const unsigned char> destination;

  bool any() const { return !source.empty() || !destination.empty(); }
  bool hold(const void* pointer) const { return holds(source, pointer) || holds(destination, pointer); }

 private:
  static bool holds(std::span<const unsigned char> buffer, const void* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(buffer.data()) <
           buffer.size();
  }
};

/// Each check throws `Code::invalid_argument` if it fails.
class CollectiveChecks {
 public:
  CollectiveChecks(Job& job, const impl::TeamTable& team, const farheap_collective& arguments)
      : job_(job), team_(team), call_{team, arguments} {}

  /// Checks a call by a host thread, and binds a GPU if a buffer is on one. `name` is the call that errors
  /// name.
  GpuBuffers check_for_host(unsigned name) const;
  /// Checks a call by one of the library's kernels. The rank must have a GPU.
  void check_for_stream(unsigned name) const;
  /// Whether a kernel can address the buffers of a call that `check_for_host` has passed.
  bool are_buffers_reachable() const;

  /// Returns `impl::Offer::places`. `on_gpu` says whether a kernel makes the call.
  std::uint64_t digest_of_places(bool on_gpu) const;

 private:
  void check_values(unsigned name) const;
  std::uint64_t uneven_source_bytes() const;

  Job& job_;
  const impl::TeamTable& team_;
  impl::Call call_;
};

}  // namespace farheap::client
