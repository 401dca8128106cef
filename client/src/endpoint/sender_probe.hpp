// Finds out whether a sender that owes data is only slow or does not run at all. A put straight into exported
// memory shows no progress here, so it reads the count of the sender's rounds, through the daemons.
#pragma once

#include "client/src/endpoint/byte_stream.hpp"

namespace farheap::client {

/// It counts probes and not time, so a suspension of this process is not held against the sender.
class SenderProbe {
 public:
  /// Call it in every round while the sender owes data.
  void tick(ByteStream& stream);
  /// The sender has shown that it runs.
  void reset() { *this = {}; }

  /// For about 0.1 s the sender has not run, or its daemon has not answered.
  bool is_stalled() const { return unanswered_ + unchanged_ >= 3; }
  /// For about a second its daemon has answered that it has not run.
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
