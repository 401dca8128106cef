// Host memory: shareable files, and the mappings and reservations that hold them.
#pragma once

#include <cstddef>
#include <utility>

#include "common/descriptor.hpp"

namespace farheap {

/// Returns a zero-filled memfd whose size nobody can change, so that no process can make another's access
/// fault.
Descriptor create_sealed_memory(const char* name, std::size_t bytes);

/// Owns a range of address space. A forked child inherits only the parts that `place` has filled. The
/// functions that map memory throw if that fails.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  /// Maps part of a file for reading and writing.
  static Mapping shared(const Descriptor& file, std::size_t bytes, std::size_t offset = 0);
  /// Maps private, zero-filled memory.
  static Mapping anonymous(std::size_t bytes);
  /// Reserves addresses for `place` to fill. The start is a multiple of `alignment`.
  static Mapping reserve(std::size_t bytes, std::size_t alignment);

  /// Maps the first `bytes` of the file at `offset` in the range.
  void place(std::size_t offset, const Descriptor& file, std::size_t bytes);
  /// Undoes `place` and keeps the addresses.
  void vacate(std::size_t offset, std::size_t bytes);

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  Mapping(std::byte* data, std::size_t size) : data_(data), size_(size) {}

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace farheap
