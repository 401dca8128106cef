// A first-in, first-out queue that, unlike std::deque, stops allocating once it has reached its working size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace farheap::daemon {

/// A circular buffer that doubles when it is full, and never shrinks.
template <class Item>
class Queue {
 public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  Item& front() { return items_[head_]; }
  /// The oldest item has index 0.
  const Item& operator[](std::size_t index) const { return items_[wrap(head_ + index)]; }

  void push(Item item) {
    if (size_ == items_.size()) {
      std::rotate(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(head_), items_.end());
      items_.resize(std::max<std::size_t>(2 * size_, 16));
      head_ = 0;
    }
    items_[wrap(head_ + size_++)] = std::move(item);
  }

  /// Removes and returns the oldest item. The queue must not be empty.
  Item pop() {
    Item item = std::move(front());
    drop(1);
    return item;
  }
  /// Removes that many of the oldest items, without destroying them.
  void drop(std::size_t count) {
    size_ -= count;
    head_ = size_ == 0 ? 0 : wrap(head_ + count);  // Starting again keeps to the items that are cached.
  }

 private:
  std::size_t wrap(std::size_t position) const { return position & (items_.size() - 1); }

  std::vector<Item> items_;  // its size is a power of two
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace farheap::daemon
