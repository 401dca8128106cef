// What `farheap regions load` reads: a regular file, or a pipe.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap::cli {

class RegionSource {
 public:
  /// "-" is standard input. A pipe is read to its end here, since a region's size is fixed when it is made.
  explicit RegionSource(const std::string& path);

  /// At least 1.
  std::uint64_t bytes() const { return bytes_; }
  /// The next bytes.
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
