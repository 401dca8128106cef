// Records which job has replaced each job that failed recently, so that the survivors of a job cannot regroup
// into two jobs.
#pragma once

#include <deque>
#include <map>

#include "common/units.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// The first successor that is recorded for a failed job is the only one.
class Successors {
 public:
  /// A record lasts as long as a daemon remembers a failed job and lets its ranks regroup.
  static constexpr Duration kRetention = std::chrono::hours(24);

  /// Returns the tag of the successor on record for the claim's failed job, or 0 if there is none.
  std::uint64_t find(const wire::Succession& claim) const;
  /// Records the claim unless the failed job has a successor already, and returns the tag of the successor on
  /// record.
  std::uint64_t record(const wire::Succession& claim);
  /// Returns all records, as claims that ask for no answer.
  std::vector<wire::Succession> claims() const;
  /// Forgets the records that are older than `kRetention`.
  void tick();

 private:
  /// Each user has a separate limit, so that one user's jobs cannot push out the records of another.
  struct UserRecords {
    std::map<std::uint64_t, std::uint64_t> successors;                // by the failed job
    std::deque<std::pair<std::uint64_t, Clock::time_point>> history;  // the failed jobs, oldest first

    void forget_oldest();
  };

  std::map<std::uint32_t, UserRecords> users_;
};

}  // namespace farheap::daemon
