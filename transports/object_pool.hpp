// Objects that a library points to while it works. They never move, and are used again instead of being
// freed.
#pragma once

#include <deque>
#include <vector>

namespace farheap {

template <class Object>
class ObjectPool {
 public:
  Object& take() {
    if (idle_.empty()) return all_.emplace_back();
    Object& object = *idle_.back();
    idle_.pop_back();
    return object;
  }

  void give_back(Object& object) {
    object = {};
    idle_.push_back(&object);
  }

 private:
  std::deque<Object> all_;
  std::vector<Object*> idle_;
};

}  // namespace farheap
