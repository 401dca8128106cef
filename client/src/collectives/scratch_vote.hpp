// Finds out whether the host threads of all ranks are ready to allocate a team's scratch.
//
// They need not be, since a rank may be making its call from a kernel. So a rank waits only for a while, and
// then withdraws its vote. One word at the team's first rank counts the votes, and none can be withdrawn once
// all have been cast. So either all ranks allocate, or none does.
#pragma once

#include <optional>

#include "client/src/job/team_words.hpp"

namespace farheap::client {

/// A vote that can succeed only once.
class ScratchVote {
 public:
  /// The symmetric memory of a vote, which must be zero at first.
  struct Words {
    std::uint64_t tally;
    std::uint64_t announcement;
  };
  enum class Result { postponed, host_only, with_gpu };

  ScratchVote(JobState& state, std::span<const int> ranks, Words& words)
      : state_(state), size_(ranks.size()), ranks_(state, ranks), words_(words) {}

  /// The result is `with_gpu` if all ranks want the GPU's scratch. It throws if the job fails.
  Result cast(bool wants_gpu, Duration patience) const;

 private:
  std::optional<Result> result_of(std::uint64_t tally) const;

  JobState& state_;
  std::uint64_t size_;
  TeamWords ranks_;
  Words& words_;
};

}  // namespace farheap::client
