// The buffers that messages are built in and arrive in. Any thread may take one or let one go.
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
  void shrink(std::size_t size) { size_ = size; }
  explicit operator bool() const { return data_ != nullptr; }

 private:
  friend class BufferPool;
  Buffer(BufferPool* pool, std::byte* data, std::size_t size) : pool_(pool), data_(data), size_(size) {}

  BufferPool* pool_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Buffers come from one arena, which a GPU can pin and a NIC can register once. When the arena is used up
/// they come from the C++ heap, which is slower but means that one stalled job cannot starve another. Credits
/// bound how many a job can hold.
class BufferPool {
 public:
  /// Each of the `transports` may keep some buffers posted.
  explicit BufferPool(std::size_t max_bytes, std::size_t transports = 0);

  /// `bytes` is at most `max_bytes()`.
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
  std::mutex mutex_;  // for what is free
};

inline Buffer::~Buffer() {
  if (data_ != nullptr) pool_->give_back(data_);
}

}  // namespace farheap
