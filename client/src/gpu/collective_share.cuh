// One block's part in a collective that the blocks of a launch make together.
#pragma once

#include "client/src/gpu/kernel_calls.hpp"
#include "farheap/device.cuh"

namespace farheap::client {

/// One thread of each block calls it when the block has finished. It returns true in the last block, to which
/// the stores of all blocks are then visible. The counter returns to 0.
__device__ inline bool is_last_to_arrive(unsigned* arrivals, unsigned blocks) {
  if (blocks == 1) return true;
  unsigned before = 0;
  asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(arrivals), "r"(blocks - 1)
               : "memory");
  return before == blocks - 1;
}

/// Either all blocks open the call with `open_together`, or the first opens it and tells the others.
class CollectiveShare {
 public:
  using Executor = impl::CollectiveExecutor<impl::Block>;

  __device__ CollectiveShare(const impl::Participant<impl::Block>& self, LaunchState& state,
                             impl::Share share)
      : self_(self), state_(state), share_(share) {}

  /// Opens the call with a round through GPU memory. If that round does not decide it, the last block makes
  /// the call alone, and the status is `needs_host_round` in the others.
  __device__ __forceinline__ impl::Opening open_together(const impl::Offer& offer, bool is_one_shot) {
    const unsigned ready = self_.team.memory.ready;
    const Round round(block, self_.context, self_.team, share_);
    const impl::Opening opening =
        is_one_shot
            ? impl::GpuOneShot<impl::AnyType, impl::Block>(self_, round)
                  .run(offer.signature, offer.traits(ready))
            : round.exchange(offer.signature, offer.traits_with_places(ready), offer.places, offer.fences);
    if (opening.status != impl::Status::needs_host_round && opening.status != impl::Status::mismatch) {
      open_round_ = round.tag();
      return opening;
    }
    if (!is_last()) return {impl::Status::needs_host_round, 0};
    share_ = {};
    round.leave(opening.status);
    block.sync();
    if (opening.status == impl::Status::mismatch)
      return {impl::exchange_signatures(block, self_.context, self_.team, offer.signature), 0};
    return Executor::open_even(self_, {offer.signature, offer.places, 1},
                               ready & ~impl::TeamMemory::kGpuWorkspace);
  }

  /// Tells the other blocks how the first has opened the call. `number` is that of `LaunchState::calls`. It
  /// needs no release, because the other blocks read nothing that this one has written.
  __device__ void announce(impl::Opening opening, unsigned number) {
    number_ = number;
    if (threadIdx.x == 0)
      impl::store_relaxed(&state_.opening,
                          impl::bits(number + 1, 32) | impl::bits(opening.status, 16) | opening.traits);
  }

  /// It needs no limit, because the first block announces a failure too.
  __device__ impl::Opening await_opening(unsigned number) {
    number_ = number;
    std::uint64_t word = 0;
    if (threadIdx.x == 0) {
      while ((word = impl::load_acquire(&state_.opening)) >> 32 != number + 1) continue;
    }
    word = block.share(word);
    return {impl::field<impl::Status>(word, 16, 8), impl::field<unsigned>(word, 0, 16)};
  }

  /// Does the block's share of the work. The last block to finish then closes the call and reports it.
  /// Returns false if the job has failed.
  __device__ __forceinline__ bool finish(impl::Opening opening, std::uint64_t ticket,
                                         bool is_for_host) const {
    impl::Status status = opening.status;
    if (status == impl::Status::opened && !Executor::work(self_, opening, share_))
      status = impl::Status::failed;
    if (!is_last()) return status != impl::Status::failed;
    if (open_round_ != 0) {
      Round(block, self_.context, self_.team, share_, open_round_).leave(status);
      block.sync();
    }
    if (status == impl::Status::opened) status = Executor::close(self_, opening);
    if (threadIdx.x == 0) report(status, ticket, is_for_host);
    return status == impl::Status::done;
  }

 private:
  using Round = impl::GpuRound<impl::Block>;
  static constexpr std::int64_t kNotAnnounced = -1;

  __device__ bool is_last() const {
    block.sync();
    return share_.count == 1 ||
           block.all(threadIdx.x != 0 || is_last_to_arrive(&state_.arrivals, share_.count));
  }

  /// The release pairs with the acquire in `CallOrder`, and `is_last_to_arrive` with the acquire in
  /// `run_message`.
  __device__ void report(impl::Status status, std::uint64_t ticket, bool is_for_host) const {
    impl::Workspace& workspace = *self_.team.workspace;
    if (is_for_host) {
      impl::store_relaxed(&workspace.status, static_cast<std::uint64_t>(status));
    } else {
      impl::finish_in_kernel(self_.context, status);
    }
    if (number_ != kNotAnnounced)
      *static_cast<volatile std::uint32_t*>(&state_.calls) = static_cast<std::uint32_t>(number_ + 1);
    if (ticket != 0) impl::store_release(&workspace.finished, ticket);
  }

  const impl::Participant<impl::Block>& self_;
  LaunchState& state_;
  impl::Share share_;
  std::int64_t number_ = kNotAnnounced;
  std::uint32_t open_round_ = 0;  // the tag of a round that the last block has to leave
};

}  // namespace farheap::client
