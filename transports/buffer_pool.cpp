#include "transports/buffer_pool.hpp"

#include "common/units.hpp"

namespace farheap {

BufferPool::BufferPool(std::size_t max_bytes, std::size_t transports)
    : size_classes_{{{.bytes = 8 * kKiB, .count = 512},
                     {.bytes = round_up(max_bytes, 4 * kKiB), .count = 96 + 8 * transports}}} {
  std::size_t total = 0;
  for (const SizeClass& size_class : size_classes_) total += size_class.bytes * size_class.count;
  arena_ = Mapping::anonymous(total);

  std::byte* next = arena_.data();
  for (SizeClass& size_class : size_classes_) {
    size_class.begin = next;
    for (std::size_t i = 0; i < size_class.count; ++i, next += size_class.bytes)
      size_class.free.push_back(next);
  }
}

Buffer BufferPool::take(std::size_t bytes) {
  SizeClass& size_class = bytes <= size_classes_.front().bytes ? size_classes_.front() : size_classes_.back();
  const std::scoped_lock lock(mutex_);
  if (size_class.free.empty()) return {this, new std::byte[bytes], bytes};
  std::byte* data = size_class.free.back();
  size_class.free.pop_back();
  return {this, data, bytes};
}

void BufferPool::give_back(std::byte* data) {
  for (SizeClass& size_class : size_classes_) {
    if (data >= size_class.begin && data < size_class.begin + size_class.bytes * size_class.count) {
      const std::scoped_lock lock(mutex_);
      size_class.free.push_back(data);
      return;
    }
  }
  delete[] data;
}

}  // namespace farheap
