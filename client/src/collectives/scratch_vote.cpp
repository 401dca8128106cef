#include "client/src/collectives/scratch_vote.hpp"

namespace farheap::client {
namespace {

// A tally holds the number of votes, and above that the number of those that want the GPU.
constexpr std::uint64_t kGpuVote = std::uint64_t{1} << 32U;

}  // namespace

ScratchVote::Result ScratchVote::cast(bool wants_gpu, Duration patience) const {
  const std::string activity = "waited for the other ranks of a team to allocate its scratch";
  const std::uint64_t vote = wants_gpu ? kGpuVote + 1 : 1;
  std::uint64_t tally = ranks_.update_at_first(&words_.tally, impl::Operator::add, vote, 0, activity) + vote;
  if (const std::optional<Result> result = result_of(tally)) {
    ranks_.set_on_all(&words_.announcement, tally, activity);
    return *result;
  }

  const auto is_announced = [&] { return impl::load_acquire(&words_.announcement) != 0; };
  const impl::WaitResult waited = impl::await<HostCaller>(state_.context(), patience.count(), is_announced);
  if (waited == impl::WaitResult::failed) state_.throw_failure(activity);
  if (waited == impl::WaitResult::ready) tally = impl::load_relaxed(&words_.announcement);
  for (;;) {
    if (const std::optional<Result> result = result_of(tally)) return *result;
    const std::uint64_t seen =
        ranks_.update_at_first(&words_.tally, impl::Operator::compare_swap, tally - vote, tally, activity);
    if (seen == tally) return Result::postponed;
    tally = seen;
  }
}

std::optional<ScratchVote::Result> ScratchVote::result_of(std::uint64_t tally) const {
  if (tally % kGpuVote < size_) return std::nullopt;
  return tally / kGpuVote == size_ ? Result::with_gpu : Result::host_only;
}

}  // namespace farheap::client
