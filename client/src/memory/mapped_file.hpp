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

/// Nothing if the address is not mapped. Before Linux 6.11 this reads the list of all mappings below it.
std::optional<MappedRange> find_mapping(std::uintptr_t address);

/// A new descriptor of that file, or none if the process has none open.
Descriptor reopen_file(const MappedRange& mapping);

}  // namespace farheap::client
