// Limits the bytes that a job has in flight while it shares its worker. The frames of all jobs queue on the
// same links, so without a limit one job's bulk transfers would delay the small operations of the others.
#pragma once

#include <cstdint>
#include <optional>

#include "common/units.hpp"

namespace farheap::daemon {

/// What one job has in flight to one station. Its channels stand in line for room, so none starves another.
class InflightLimiter {
 public:
  static constexpr std::uint64_t kThrottledBytes = 512 * kKiB;
  /// A channel's place in the line, if it has one.
  using QueueTicket = std::optional<std::uint64_t>;

  /// Whether the channel may open a frame. If not, it must ask again until it may.
  bool try_admit(QueueTicket& ticket, bool is_throttled) {
    if (!ticket) ticket = issued_++;
    if (*ticket != admitted_ || (is_throttled && in_flight_ >= kThrottledBytes)) return false;
    ticket.reset();
    ++admitted_;
    return true;
  }
  void take(std::uint64_t bytes) { in_flight_ += bytes; }
  void give_back(std::uint64_t bytes) { in_flight_ -= bytes; }

 private:
  std::uint64_t in_flight_ = 0;
  std::uint64_t issued_ = 0;
  std::uint64_t admitted_ = 0;
};

}  // namespace farheap::daemon
