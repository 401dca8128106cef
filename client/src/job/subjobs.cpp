#include "client/src/job/subjobs.hpp"

#include <algorithm>
#include <set>

#include "client/src/base/backoff.hpp"
#include "client/src/base/digest.hpp"
#include "proto/limits.hpp"

namespace farheap::client {

void Subjobs::check_ranks(std::span<const int> ranks) const {
  for (const int rank : ranks) checks_.check_rank(rank);
  const std::set<int> distinct(ranks.begin(), ranks.end());
  if (distinct.size() == ranks.size() && distinct.contains(state_.rank())) return;
  throw Failure(Code::invalid_argument, "rank ", state_.rank(),
                " cannot form the job; list distinct ranks, the caller among them");
}

std::atomic<std::uint64_t>& Subjobs::count_of(std::uint64_t digest) {
  const std::scoped_lock lock(mutex_);
  return counts_[digest];
}

/// The rendezvous knows nothing of this job, so short attempts let the rank see it fail.
void Subjobs::form(std::span<const int> ranks, Identity identity,
                   const std::function<void(const Identity&)>& join) {
  constexpr Duration kAttempt = std::chrono::seconds(2);
  state_.check_joined();
  check_ranks(ranks);
  // Only these ranks get the key, and only for one job. A call that fails leaves it for the next.
  Digest digest;
  for (const int rank : ranks) digest.add(rank);
  std::atomic<std::uint64_t>& formed = count_of(digest.value());
  digest.add(formed);
  const std::string key = hex(digest.value());
  identity.name = cat(identity.name.substr(0, kMaxNameBytes - 9), '.', key.substr(key.size() - 8));
  identity.secret = hex(state_.token()) + key;
  identity.first_secret = identity.secret;
  identity.rank = static_cast<int>(std::ranges::find(ranks, state_.rank()) - ranks.begin());
  identity.size = static_cast<int>(ranks.size());
  identity.source = "the list of ranks that formed it";
  identity.attempt_ns = std::min<std::uint64_t>(kAttempt.count(), identity.join_timeout_ns);
  identity.join_log.clear();

  const bool had_failed = impl::has_failed(state_.context());
  const Backoff backoff(identity.hooks, identity.join_timeout());
  for (;;) {
    try {
      join(identity);
      ++formed;
      return;
    } catch (const Failure& failure) {
      if (failure.code() != Code::timed_out) throw;
      if (!had_failed) state_.check();
      if (backoff.is_over()) {
        throw Failure(Code::timed_out, describe_ranks({ranks.begin(), ranks.end()}),
                      " did not all form their job within ", format_duration(backoff.spent()),
                      "; each must pass the same list");
      }
    }
  }
}

}  // namespace farheap::client
