// The two operations with which a team's host threads take a vote.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Works on words that every rank of a team has in its host heap. Each method throws if the job fails.
/// `activity` is as for `JobState::throw_failure`.
class TeamWords {
 public:
  /// `ranks` must outlive it.
  TeamWords(JobState& state, std::span<const int> ranks) : state_(state), ranks_(ranks) {}

  /// Applies an atomic to the word of the team's first rank, and returns the old value. The caller then sees
  /// what the ranks whose atomics came earlier wrote before those.
  std::uint64_t update_at_first(std::uint64_t* word, impl::Operator op, std::uint64_t operand,
                                std::uint64_t expected, const std::string& activity) const;
  /// Sets the word on every rank, as a release.
  void set_on_all(std::uint64_t* word, std::uint64_t value, const std::string& activity) const;

 private:
  JobState& state_;
  std::span<const int> ranks_;
};

}  // namespace farheap::client
