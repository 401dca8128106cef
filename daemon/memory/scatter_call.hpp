// The argument of the daemon's one kernel, which is in scatter.cu.
#pragma once

#include <cstdint>

namespace farheap::daemon {

/// An aligned value for GPU memory, in the low bytes of `bits`.
struct Value {
  void* place;
  std::uint64_t bits;
};

/// The kernel runs one thread for each value. All values have the same `width` in bytes.
struct ScatterCall {
  static constexpr const char* kKernel = "scatter";

  const Value* values;  ///< These are in pinned memory.
  std::uint32_t count;
  std::uint32_t width;
};

}  // namespace farheap::daemon
