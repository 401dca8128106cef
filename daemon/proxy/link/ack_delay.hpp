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
#include "daemon/proxy/link/queue.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap::daemon {

/// Holds the acks of one lane. A GPU may confirm a signal only after its kernel has answered, so the ack of
/// one turn can still be here when that of the next comes.
class AckDelay {
 public:
  static constexpr Duration kLongest = std::chrono::microseconds(60);

  /// Keeps the ack and returns true, or else the caller must send it.
  bool try_hold(Buffer& ack, Clock::time_point now) {
    if (held_.size() == kMostHeld) return false;
    if (held_.empty()) due_ = now + kLongest;
    awaits_request_ = true;
    if (hits_ < hits_to_hold_) return false;
    held_.push(std::move(ack));
    return true;
  }

  /// Call it for each request that is sent. The acks that are held must then be taken.
  void note_request() {
    if (is_holding()) {
      hits_to_hold_ = kFewestHits;
    } else if (awaits_request_) {
      hits_ = Clock::now() < due_ ? hits_ + 1 : 0;
    }
    awaits_request_ = false;
  }

  /// Returns true if no request has come in time. The acks that are held must then be taken.
  bool expire(Clock::time_point now) {
    if (!is_holding() || now < due_) return false;
    hits_ = 0;
    hits_to_hold_ = std::min(4 * hits_to_hold_, kMostHits);
    awaits_request_ = false;
    return true;
  }

  bool is_holding() const { return !held_.empty(); }
  /// Removes and returns the oldest ack. There must be one.
  Buffer take() { return held_.pop(); }

 private:
  static constexpr std::size_t kMostHeld = 2;
  static constexpr int kFewestHits = 4;
  static constexpr int kMostHits = 4096;

  Queue<Buffer> held_;
  Clock::time_point due_;
  bool awaits_request_ = false;
  int hits_ = 0;  // how many acks in a row a request has followed in time
  // It grows each time an ack is held in vain, since the request may have been waiting for that very ack.
  int hits_to_hold_ = kFewestHits;
};

}  // namespace farheap::daemon
