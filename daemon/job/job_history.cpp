#include "daemon/job/job_history.hpp"

#include <algorithm>
#include <utility>

#include "daemon/context/visibility.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// This limit is for each user, so that one user's jobs cannot push out another's.
constexpr std::ptrdiff_t kMostRemembered = 32;
constexpr Duration kLongestRemembered = std::chrono::hours(24);

}  // namespace

void JobHistory::remember(JobRecord ended) {
  const uid_t uid = ended.report.uid();
  ended_.push_front(std::move(ended));
  std::ptrdiff_t kept = 0;
  std::erase_if(ended_, [&](const JobRecord& job) {
    if (job.report.uid() != uid) return false;
    ++kept;
    return kept > kMostRemembered;
  });
}

const JobRecord* JobHistory::find(uid_t uid, const std::string& name) const {
  const auto job = std::ranges::find_if(ended_, [&](const JobRecord& ended) {
    return ended.report.name() == name && may_see(uid, ended.report.uid());
  });
  return job != ended_.end() ? &*job : nullptr;
}

const JobRecord* JobHistory::find(JobId id) const {
  const auto job = std::ranges::find(ended_, id, &JobRecord::id);
  return job != ended_.end() ? &*job : nullptr;
}

const JobRecord* JobHistory::find(uid_t uid, std::uint64_t token) const {
  const auto job = std::ranges::find_if(
      ended_, [&](const JobRecord& ended) { return ended.token == token && ended.report.uid() == uid; });
  return job != ended_.end() ? &*job : nullptr;
}

void JobHistory::note_regrouping(uid_t uid, std::uint64_t token, Rank rank) {
  for (JobRecord& ended : ended_) {
    if (ended.token == token && ended.report.uid() == uid && ended.regrouped.size() < kMaxRanksPerNode)
      ended.regrouped.insert(rank);
  }
}

std::vector<std::string> JobHistory::names(uid_t uid) const {
  std::vector<std::string> found;
  for (const JobRecord& job : ended_) {
    if (may_see(uid, job.report.uid())) found.push_back(job.report.name());
  }
  return found;
}

void JobHistory::tick() {
  const Clock::time_point now = Clock::now();
  while (!ended_.empty() && now - ended_.back().since > kLongestRemembered) ended_.pop_back();
}

}  // namespace farheap::daemon
