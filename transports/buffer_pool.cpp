#include "transports/buffer_pool.hpp"

#include "common/units.hpp"

namespace farheap {

BufferPool::BufferPool(std::size_t max_bytes, std::size_t transports)
    : shelves_{{{.bytes = 8 * kKiB, .count = 512},
                {.bytes = round_up(max_bytes, 4 * kKiB), .count = 96 + 8 * transports}}} {
  std::size_t total = 0;
  for (const SizeClass& shelf : shelves_) total += shelf.bytes * shelf.count;
  arena_ = Mapping::anonymous(total);

  std::byte* next = arena_.data();
  for (SizeClass& shelf : shelves_) {
    shelf.begin = next;
    for (std::size_t i = 0; i < shelf.count; ++i, next += shelf.bytes) shelf.free.push_back(next);
  }
}

Buffer BufferPool::take(std::size_t bytes) {
  SizeClass& shelf = bytes <= shelves_.front().bytes ? shelves_.front() : shelves_.back();
  const std::scoped_lock lock(mutex_);
  if (shelf.free.empty()) return {this, new std::byte[bytes], bytes};
  std::byte* data = shelf.free.back();
  shelf.free.pop_back();
  return {this, data, bytes};
}

void BufferPool::give_back(std::byte* data) {
  for (SizeClass& shelf : shelves_) {
    if (data >= shelf.begin && data < shelf.begin + shelf.bytes * shelf.count) {
      const std::scoped_lock lock(mutex_);
      shelf.free.push_back(data);
      return;
    }
  }
  delete[] data;
}

}  // namespace farheap
