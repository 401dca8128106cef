// Tells whether two processes run the same build of a program. Stripping, copying and the address at which it
// was loaded make no difference, and it needs no build id.
#pragma once

#include <link.h>

#include <cstdint>

namespace farheap::shmem {

/// Two hashes of a program's executable.
struct ProgramDigest {
  /// Hashes `program`, which must be this process's executable.
  static ProgramDigest of(const dl_phdr_info& program);

  /// Compares the hashes of the sections if both digests have one, and otherwise those of the segments.
  bool matches(const ProgramDigest& other) const {
    return sections != 0 && other.sections != 0 ? sections == other.sections : segments == other.segments;
  }

  /// The hash of the loaded sections in the file, or 0 if the file cannot be read or lists no sections.
  std::uint64_t sections;
  /// The hash of the layout, code and constants in memory. It is the second choice because a debugger's
  /// breakpoints change it. So can `strip`, which rewrites the padding between sections.
  std::uint64_t segments;
};

}  // namespace farheap::shmem
