// Lets an ack travel inside the next request that goes the same way.
//
// When two ranks take turns, each frame is soon followed by a request in the other direction. An ack that is
// sent by itself would then double the messages, and each costs both workers microseconds. But a rank that is
// waiting in a quiet needs its ack at once. So acks are held only while recent ones would have been picked
// up.
#pragma once

#include <algorithm>
#include <utility>

#include "common/units.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap::daemon {

/// Holds at most one ack of a lane.
class AckDelay {
 public:
  static constexpr Duration kLongest = std::chrono::microseconds(60);

  /// Keeps the ack and returns true, or else the caller must send it.
  bool try_hold(Buffer& ack, Clock::time_point now) {
    if (held_) return false;
    due_ = now + kLongest;
    awaits_request_ = true;
    if (hits_ < hits_to_hold_) return false;
    held_ = std::move(ack);
    return true;
  }

  /// Call it for each request that is sent. Returns the ack that the request is to carry, if there is one.
  Buffer take_for_request() {
    if (held_) {
      hits_to_hold_ = kFewestHits;
    } else if (awaits_request_) {
      hits_ = Clock::now() < due_ ? hits_ + 1 : 0;
    }
    awaits_request_ = false;
    return std::exchange(held_, {});
  }

  /// Returns the ack if no request has taken it in time. The caller must then send it.
  Buffer take_if_due(Clock::time_point now) {
    if (!held_ || now < due_) return {};
    hits_ = 0;
    hits_to_hold_ = std::min(4 * hits_to_hold_, kMostHits);
    awaits_request_ = false;
    return std::exchange(held_, {});
  }

  bool is_holding() const { return static_cast<bool>(held_); }

 private:
  static constexpr int kFewestHits = 4;
  static constexpr int kMostHits = 4096;

  Buffer held_;
  Clock::time_point due_;
  bool awaits_request_ = false;
  int hits_ = 0;  // how many acks in a row a request has followed in time
  // It grows each time an ack is held in vain, since the request may have been waiting for that very ack.
  int hits_to_hold_ = kFewestHits;
};

}  // namespace farheap::daemon
