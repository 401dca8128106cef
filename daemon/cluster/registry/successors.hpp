// Which job has taken the place of each job that failed lately. The first to be recorded is the only one.
#pragma once

#include <deque>
#include <map>

#include "common/units.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

class Successors {
 public:
  /// As long as a daemon remembers a failed job, and so lets its ranks regroup.
  static constexpr Duration kRetention = std::chrono::hours(24);

  /// The tag of the successor that is on record for the claim's failed job, or 0.
  std::uint64_t find(const wire::Succession& claim) const;
  /// Records the claim unless that job has a successor, and returns the one that it then has.
  std::uint64_t record(const wire::Succession& claim);
  /// Everything on record, as claims that ask for no answer.
  std::vector<wire::Succession> claims() const;
  void tick();

 private:
  /// Each user's are apart, so that nobody's jobs push out another's.
  struct UserRecords {
    std::map<std::uint64_t, std::uint64_t> successors;                // by the failed job
    std::deque<std::pair<std::uint64_t, Clock::time_point>> history;  // the failed jobs, oldest first

    void forget_oldest();
  };

  std::map<std::uint32_t, UserRecords> users_;
};

}  // namespace farheap::daemon
