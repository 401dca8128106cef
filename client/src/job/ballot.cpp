#include "client/src/job/ballot.hpp"

#include "client/src/base/digest.hpp"
#include "proto/limits.hpp"

namespace farheap::client {
namespace {

// From the lowest bit up, a tally holds the number of votes, `kClosedTally`, and the sum of the votes'
// digests.
constexpr std::uint64_t kClosedTally = std::uint64_t{1} << 15U;
constexpr std::uint64_t kVoteCountMask = kClosedTally - 1;
constexpr unsigned kVoteDigestAt = 16;
static_assert(kMaxRanks <= kVoteCountMask);

// An announcement holds the result, and above that the round.
constexpr unsigned kAnnouncedRoundAt = 8;

constexpr std::uint64_t kBallotPatienceNs = 10'000'000;

}  // namespace

/// All ranks have started the last round, so none still uses the tally of the round before that, which is the
/// next round's too. And none can start the next round before it has heard from this rank.
std::uint64_t Ballot::start_round() {
  ++round_;
  if (state_.rank() == ranks_.front())
    impl::store_relaxed(&words_->tallies.at((round_ + 1) % words_->tallies.size()), 0);
  return round_;
}

Ballot::Result Ballot::vote(std::uint64_t digest, const std::string& activity) {
  Digest in_round;
  in_round.add(round_);
  in_round.add(digest);
  const std::uint64_t own_vote = (in_round.value() << kVoteDigestAt) + 1;
  const std::uint64_t tally = update_tally(impl::Operator::add, own_vote, 0, activity) + own_vote;
  if (const std::optional<Result> result = result_of(tally, own_vote)) {
    if (*result != Result::closed) announce(*result, activity);
    return *result;
  }

  std::uint64_t heard = 0;
  const auto is_announced = [&] {
    heard = impl::load_acquire(&words_->announcement);  // pairs with the fence in `TeamWords::set_on_all`
    return heard >> kAnnouncedRoundAt == round_;
  };
  const impl::WaitResult waited = impl::await<HostCaller>(state_.context(), kBallotPatienceNs, is_announced);
  if (waited == impl::WaitResult::failed) state_.throw_failure(activity);
  if (waited == impl::WaitResult::ready) return static_cast<Result>(static_cast<std::uint8_t>(heard));
  // This also finds the result if a late announcement of an earlier round has overwritten it.
  return close(tally, own_vote, activity);
}

std::optional<Ballot::Result> Ballot::result_of(std::uint64_t tally, std::uint64_t own_vote) const {
  if ((tally & kClosedTally) != 0) return Result::closed;
  if ((tally & kVoteCountMask) < ranks_.size()) return std::nullopt;
  return tally == own_vote * ranks_.size() ? Result::unanimous : Result::divided;
}

Ballot::Result Ballot::close(std::uint64_t tally, std::uint64_t own_vote, const std::string& activity) {
  for (;;) {
    const std::uint64_t seen =
        update_tally(impl::Operator::compare_swap, tally | kClosedTally, tally, activity);
    if (seen == tally) break;
    if (const std::optional<Result> result = result_of(seen, own_vote)) return *result;
    tally = seen;
  }
  announce(Result::closed, activity);
  return Result::closed;
}

std::uint64_t Ballot::update_tally(impl::Operator op, std::uint64_t operand, std::uint64_t expected,
                                   const std::string& activity) {
  return words_on_ranks_.update_at_first(&words_->tallies.at(round_ % words_->tallies.size()), op, operand,
                                         expected, activity);
}

void Ballot::announce(Result result, const std::string& activity) {
  const std::uint64_t announcement = round_ << kAnnouncedRoundAt | static_cast<std::uint64_t>(result);
  words_on_ranks_.set_on_all(&words_->announcement, announcement, activity);
}

}  // namespace farheap::client
