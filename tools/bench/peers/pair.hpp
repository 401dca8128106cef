// The two processes of a trial that has only two.
#pragma once

#include "group.hpp"

namespace peers {

class Pair : public Group {
 public:
  explicit Pair(const Trial& trial) : Group(trial), trial_(trial) {
    require(size() == 2, "start without `farheap run -n 2`");
  }

  int other() const { return 1 - rank(); }

  /// Returns the other rank's value.
  template <class Value>
  Value swap(const Value& own) const {
    tell(own);
    return receive<Value>();
  }

  /// For work of both ranks, which start each sample together. It lasts as long as the slower takes.
  template <class Sample>
  double median(Sample sample) const {
    return trial_.median(
        [&] {
          const double own = sample();
          return std::max(own, swap(own));
        },
        [&](bool wish) { return of_leader(wish); });
  }

 private:
  const Trial& trial_;
};

}  // namespace peers
