#include "client/src/collectives/collective_caller.hpp"

#include "proto/blame.hpp"
#include "proto/fault_text.hpp"

namespace farheap::client {

/// The rank whose header is late may itself be waiting for another, so every rank's count is read.
std::vector<std::uint32_t> CollectiveCaller::find_missing_ranks() const {
  const std::uint64_t* entered = &team_->workspace->entered;
  std::vector<std::uint32_t> missing;
  for (const int rank : std::span(team_->ranks, team_->size)) {
    std::uint64_t rounds = 0;
    job_->operations.get({&rounds, entered, sizeof rounds, rank, true});
    if (rounds < impl::load_relaxed(entered)) missing.push_back(rank);
  }
  std::ranges::sort(missing);
  return missing;
}

bool CollectiveCaller::report(std::uint32_t round, std::uint64_t waited_ns) const {
  Job& job = *job_;
  std::vector<std::uint32_t> missing;
  try {
    missing = find_missing_ranks();
  } catch (const Failure& failure) {
    job.state.abandon(failure.what());  // as a rule it has failed already
    return false;
  }
  const std::string whom = missing.empty() ? "word from the other ranks" : describe_ranks(missing);
  const std::string goal = cat("for ", whom, " in ", describe_barrier(round));
  if (waited_ns >= job.state.context().timeout_ns) {
    job.state.fail_as_expired("waited " + goal, missing.empty() ? wire::Blame() : blame_on(missing.front()));
    return false;
  }
  job.state.identity().hooks.log(FARHEAP_LOG_WARNING, cat("rank ", job.state.rank(), " has waited ",
                                                          format_duration(Duration(waited_ns)), ' ', goal));
  return true;
}

}  // namespace farheap::client
