// A pool for objects that a library points to while it works. The objects never move, and are reused instead
// of being freed.
#pragma once

#include <deque>
#include <vector>

namespace farheap {

/// The pool owns all of its objects until it is destroyed. Only one thread may use it.
template <class Object>
class ObjectPool {
 public:
  /// Returns an object in its default state.
  Object& take() {
    if (idle_.empty()) return all_.emplace_back();
    Object& object = *idle_.back();
    idle_.pop_back();
    return object;
  }

  /// Resets the object, which releases whatever it holds, and makes it available again.
  void give_back(Object& object) {
    object = {};
    idle_.push_back(&object);
  }

 private:
  std::deque<Object> all_;
  std::vector<Object*> idle_;
};

}  // namespace farheap
