// Test data, and ways to reach host and GPU memory that do not go through farheap.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "farheap/farheap.hpp"

namespace farheap::testing {

using Byte = std::uint8_t;
using Bytes = std::vector<Byte>;

/// Pseudo-random bytes, which are the same for the same arguments.
Bytes noise(std::size_t size, std::uint64_t seed);

/// Copies to host or GPU memory without farheap.
void write_plainly(Byte* to, const Bytes& bytes);
/// Copies from host or GPU memory without farheap.
Bytes read_plainly(const Byte* from, std::size_t size);
/// Expects host or GPU memory to hold these bytes, and names the first that differs.
void expect_bytes(const Byte* memory, const Bytes& expected, const std::string& what);

/// Memory that the daemon knows nothing of: from malloc, or as from cudaMalloc.
std::shared_ptr<Byte> allocate_plainly(std::size_t size, Memory memory);

/// Memory that can be registered: a shared mapping of a memfd, or as from cudaMalloc.
std::shared_ptr<Byte> allocate_shareably(std::size_t size, Memory memory);

}  // namespace farheap::testing
