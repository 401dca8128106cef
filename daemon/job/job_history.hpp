// Remembers the jobs that have ended on this node lately, for `farheap explain` and for their survivors.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "common/units.hpp"
#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// This node's part in a job, at one moment.
struct JobRecord {
  JobId id;
  std::uint64_t token;
  std::uint64_t tag;
  Clock::time_point since;  ///< When the job ended, or when it started if it has not ended.
  wire::JobReport report;
  std::vector<wire::Node> nodes;  ///< Empty if this daemon never had the job's roster.
  std::vector<wire::RankReport> ranks;
  std::vector<Rank> departed;  ///< The ranks that left in good order.
  std::set<Rank> regrouped;    ///< The ranks that have joined a job of survivors since.
};

class JobHistory {
 public:
  /// Keeps the record. If its user has too many, their oldest is dropped.
  void remember(JobRecord ended);
  /// Returns the latest job of this name that the user may see, or null.
  const JobRecord* find(uid_t uid, const std::string& name) const;
  /// Returns the job that had this id when it ended, or null.
  const JobRecord* find(JobId id) const;
  /// Returns the user's own job with this token, or null.
  const JobRecord* find(uid_t uid, std::uint64_t token) const;
  /// Returns the names of the jobs that the user may see, with the latest first.
  std::vector<std::string> names(uid_t uid) const;
  /// Records that the rank has joined a job of survivors. It ignores an unknown job, and more ranks than a
  /// node can have.
  void note_regrouping(uid_t uid, std::uint64_t token, Rank rank);
  /// Forgets the records that have grown old.
  void tick();

 private:
  std::deque<JobRecord> ended_;  // the latest first
};

}  // namespace farheap::daemon
