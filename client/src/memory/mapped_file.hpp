// Finds the file behind an address of this process, at a cost that does not grow with the number of its
// mappings and descriptors.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "common/descriptor.hpp"

namespace farheap::client {

/// One line of /proc/self/maps.
struct MappedRange {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t file_offset;
  dev_t device;
  ino_t inode;
  bool is_writable;
  bool is_shared;
};

/// Returns the mapping that contains `address`, if there is one. Before Linux 6.11, this has to read the list
/// of all mappings up to that address.
std::optional<MappedRange> find_mapping(std::uintptr_t address);

/// Returns a new descriptor of the mapping's file, or an empty one if the process does not have the file
/// open.
Descriptor reopen_file(const MappedRange& mapping);

}  // namespace farheap::client
