// Limits the bytes that a job has in flight while it shares its worker. The frames of all jobs queue on the
// same links, so without a limit one job's bulk transfers would delay the small operations of the others.
#pragma once

#include <cstdint>
#include <optional>

#include "common/units.hpp"

namespace farheap::daemon {

/// Counts the bytes that one job has in flight to one worker. The job's channels are admitted in the order in
/// which they asked, so none starves another.
class InflightLimiter {
 public:
  /// A throttled job opens no frame while it has this many bytes in flight.
  static constexpr std::uint64_t kThrottledBytes = 512 * kKiB;
  /// A channel's place in the queue, if it is waiting.
  using QueueTicket = std::optional<std::uint64_t>;

  /// Whether the channel may open a frame. If it may not, it must keep asking with the same ticket until it
  /// may, because it holds up the channels behind it.
  bool try_admit(QueueTicket& ticket, bool is_throttled) {
    if (!ticket) ticket = issued_++;
    if (*ticket != admitted_ || (is_throttled && in_flight_ >= kThrottledBytes)) return false;
    ticket.reset();
    ++admitted_;
    return true;
  }
  /// Counts a frame from when it is closed until `give_back`.
  void take(std::uint64_t bytes) { in_flight_ += bytes; }
  void give_back(std::uint64_t bytes) { in_flight_ -= bytes; }

 private:
  std::uint64_t in_flight_ = 0;
  std::uint64_t issued_ = 0;
  std::uint64_t admitted_ = 0;
};

}  // namespace farheap::daemon
