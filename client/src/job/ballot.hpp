// Finds out, through host memory, whether all ranks of a team have come with the same digest.
//
// Unlike a barrier, a ballot is something that a rank may stop waiting for, or skip, and every rank still
// gets the same result. For that, one word at the team's first rank decides each round. Ranks add their votes
// to it, and a rank that will not wait closes it unless it is complete. Whoever completes or closes it tells
// the others.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "client/src/job/team_words.hpp"

namespace farheap::client {

/// Only one thread at a time may use it. It shares no word with the team's collectives, so those may run
/// meanwhile.
class Ballot {
 public:
  enum class Result : std::uint8_t {
    unanimous,  ///< All ranks have voted with the same digest. Each sees what the others wrote before.
    divided,    ///< All ranks have voted, with different digests.
    closed,     ///< Some rank was late, or did not vote.
  };

  /// The symmetric memory of a ballot, which must be zero at first.
  struct Words {
    /// Rounds take turns with these. Only those of the team's first rank are used.
    alignas(64) std::array<std::uint64_t, 3> tallies;
    alignas(64) std::uint64_t announcement;  ///< a round's number and result
  };

  /// `ranks` must outlive the ballot, which is usable after `set_words`.
  Ballot(JobState& state, std::span<const int> ranks) : state_(state), ranks_(ranks) {}
  void set_words(Words* words) { words_ = words; }

  /// Starts the next round, and returns its number, from 1. Every rank must start every round, and may do so
  /// only after it has learnt that all ranks have started the round before.
  std::uint64_t start_round();
  /// Votes, and waits up to 10 ms for the other ranks. It throws if the job fails. `activity` is as for
  /// `JobState::throw_failure`.
  Result vote(std::uint64_t digest, const std::string& activity);
  /// Closes the round instead of voting, so that no rank waits for this one.
  void veto(const std::string& activity) { close(0, 0, activity); }

 private:
  /// Returns nothing while the round is open. `own_vote` is what this rank has added to the tally.
  std::optional<Result> result_of(std::uint64_t tally, std::uint64_t own_vote) const;
  /// Closes the round unless it is decided, and returns the result. `tally` is a guess at the word's value.
  Result close(std::uint64_t tally, std::uint64_t own_vote, const std::string& activity);
  /// Applies an atomic to the round's tally, and returns the old value.
  std::uint64_t update_tally(impl::Operator op, std::uint64_t operand, std::uint64_t expected,
                             const std::string& activity);
  void announce(Result result, const std::string& activity);

  JobState& state_;
  std::span<const int> ranks_;
  TeamWords words_on_ranks_{state_, ranks_};
  Words* words_ = nullptr;
  std::uint64_t round_ = 0;
};

}  // namespace farheap::client
