// The regular file or pipe that `farheap regions load` reads.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap::cli {

/// A source of bytes whose total size is known before the first read.
class RegionSource {
 public:
  /// Opens the source, and throws if it is empty. The path "-" means standard input. A pipe is read to its
  /// end here, because a region's size is fixed when the region is created.
  explicit RegionSource(const std::string& path);

  /// The total size, which is at least 1.
  std::uint64_t bytes() const { return bytes_; }
  /// Reads exactly the next `bytes` bytes, or throws.
  void read(std::byte* to, std::size_t bytes);

 private:
  void buffer_pipe();
  /// Returns fewer only at the end of the file.
  std::size_t read_file(std::byte* to, std::size_t bytes) const;

  std::string action_;
  Descriptor file_;
  std::uint64_t bytes_ = 0;
  std::deque<std::vector<std::byte>> buffered_;
  std::size_t taken_ = 0;  // of the first of those
};

}  // namespace farheap::cli
