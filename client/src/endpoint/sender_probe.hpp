// Finds out whether a sender whose data is overdue is only slow, or is not running at all. A put straight
// into exported memory shows no progress to the receiver, so the probe reads the sender's count of rounds
// through the daemons.
#pragma once

#include "client/src/endpoint/byte_stream.hpp"

namespace farheap::client {

/// It counts probes instead of time, so a suspension of this process does not make the sender look stalled.
class SenderProbe {
 public:
  /// Sends a probe if one is due. Call it in every round while granted data is missing.
  void tick(ByteStream& stream);
  /// Call it when the sender has shown that it is running.
  void reset() { *this = {}; }

  /// Returns true if for about 0.1 s the sender has not run, or its daemon has not answered.
  bool is_stalled() const { return unanswered_ + unchanged_ >= 3; }
  /// Returns true if for about a second the sender's daemon has answered, and the sender has not run.
  bool is_stopped() const { return unchanged_ >= 50; }

 private:
  static constexpr Duration kPeriod = std::chrono::milliseconds(20);

  std::optional<Clock::time_point> due_;
  std::optional<impl::Ticket> fetch_;
  std::optional<std::uint64_t> rounds_;
  int unanswered_ = 0;
  int unchanged_ = 0;
};

}  // namespace farheap::client
