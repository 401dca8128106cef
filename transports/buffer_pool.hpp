// The buffers that messages are built in and arrive in. Any thread may take a buffer or destroy one.
#pragma once

#include <array>
#include <cstddef>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "common/mapping.hpp"

namespace farheap {

class BufferPool;

/// Owns some bytes, and returns them to its pool when it is destroyed. The pool must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : pool_(other.pool_),
        data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  /// Makes the buffer shorter. Its memory stays where it is.
  void shrink(std::size_t size) { size_ = size; }
  explicit operator bool() const { return data_ != nullptr; }

 private:
  friend class BufferPool;
  Buffer(BufferPool* pool, std::byte* data, std::size_t size) : pool_(pool), data_(data), size_(size) {}

  BufferPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Buffers come from one arena, which a GPU can pin and a NIC can register once. When the arena is used up,
/// they come from the C++ heap. That is slower, but it means that one stalled job cannot starve another. The
/// credit of its channels limits how many buffers a job can hold.
class BufferPool {
 public:
  /// The arena has extra buffers for the receives that each of the `transports` may keep posted.
  explicit BufferPool(std::size_t max_bytes, std::size_t transports = 0);

  /// Returns a buffer of `bytes`, which is at most `max_bytes()`. The buffer may still hold an earlier
  /// message.
  Buffer take(std::size_t bytes);

  std::size_t max_bytes() const { return size_classes_.back().bytes; }
  std::span<std::byte> arena() const { return {arena_.data(), arena_.size()}; }
  bool is_in_arena(const Buffer& buffer) const {
    return buffer.data() >= arena_.data() && buffer.data() < arena_.data() + arena_.size();
  }

 private:
  friend class Buffer;
  void give_back(std::byte* data);

  struct SizeClass {
    std::size_t bytes;
    std::size_t count;
    std::byte* begin = nullptr;
    std::vector<std::byte*> free = {};  // a stack, so that the buffers in use stay few and cached
  };

  std::array<SizeClass, 2> size_classes_;
  Mapping arena_;
  std::mutex mutex_;  // It guards the lists of free buffers.
};

inline Buffer::~Buffer() {
  if (data_ != nullptr) pool_->give_back(data_);
}

}  // namespace farheap
