// The two ends of a pipe.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/descriptor.hpp"

namespace farheap {

/// Both ends are closed on `exec`.
struct Pipe {
  /// Returns a new pipe. If that fails, both ends are empty and `errno` says why. It allocates nothing, so a
  /// signal handler may call it.
  static Pipe try_create() noexcept {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
    return {Descriptor(ends[0]), Descriptor(ends[1])};
  }

  /// Returns a new pipe, and throws if that fails.
  static Pipe create() {
    Pipe pipe = try_create();
    if (!pipe.reader) throw_errno("create a pipe");
    return pipe;
  }

  Descriptor reader;
  Descriptor writer;
};

}  // namespace farheap
