// GPU memory. It is a memfd whose name has the GPU's number, so descriptors travel between processes as the
// real ones do.
#pragma once

#include <cstddef>
#include <memory>

#include "common/mapping.hpp"

namespace farheap::stand_in {

/// The functions that make one throw a `Refusal`.
struct PhysicalMemory {
  /// The new memory does not start with zeros.
  static std::shared_ptr<PhysicalMemory> create(int gpu, std::size_t bytes);
  static std::shared_ptr<PhysicalMemory> import(Descriptor file);

  int gpu;
  Descriptor file;
  Mapping contents;  ///< Only the stand-in knows this address.
};

}  // namespace farheap::stand_in
