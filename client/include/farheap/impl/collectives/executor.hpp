// Runs a collective, for any kind of caller.
//
// A call is opened by a round, in which the ranks compare their calls. A short call's data travels in that
// round. For a long call, work follows that several groups of threads can share, and perhaps a round that
// closes it.
#pragma once

#include "farheap/impl/collectives/barrier.hpp"
#include "farheap/impl/collectives/pipelines.hpp"
#include "farheap/impl/collectives/two_shot.hpp"

#ifdef __CUDACC__
#include "farheap/impl/collectives/gpu_one_shot.cuh"
#endif

namespace farheap::impl {

/// What a rank brings to a call that is valid.
struct Offer {
  Signature signature;   ///< What the ranks compare.
  std::uint64_t places;  ///< From `digest_of_places`.
  unsigned channels;     ///< The most that the rank can serve, which is a power of two.
  Fences fences = Fences::both;
};

/// Returns the largest block that a rank can send beside its header through host memory.
FARHEAP_ANYWHERE std::uint64_t host_round_bytes(const TeamTable& team, unsigned ready) {
  const bool has_scratch = (ready & Traits::kHostScratch) != 0;
  return RoundSlots::of(team).slot_bytes(has_scratch ? team.memory.sizes.host_round_bytes()
                                                     : Workspace::kRoundBytes);
}

/// Returns the same for GPU memory. `ready` is that of the `TeamMemory`. A
/// thread moves its words slowly, so a small group gets a lower limit.
FARHEAP_ANYWHERE std::uint64_t gpu_round_bytes(const TeamTable& team, unsigned ready, unsigned lanes) {
  constexpr unsigned kWordsPerThread = 16;
  const unsigned room = (ready & Traits::kGpuScratch) != 0
                            ? team.memory.sizes.gpu_round_bytes() / sizeof(TaggedWord)
                            : GpuWorkspace::kWords;
  const unsigned words = room / 2 < kWordsPerThread * lanes ? room / 2 : kWordsPerThread * lanes;
  return sizeof(std::uint64_t) * (words / static_cast<unsigned>(team.size));
}

FARHEAP_ANYWHERE unsigned traits_of(unsigned ready, unsigned channels) {
  return (ready & (Traits::kHostScratch | Traits::kGpuScratch)) | Traits::of_channels(channels);
}

/// Returns the algorithm for the work of a call that has been opened.
FARHEAP_ANYWHERE Algorithm algorithm_after(const Call& call, Opening opening) {
  return select_algorithm(call, {0, (opening.traits & Traits::kSymmetric) != 0});
}

/// The steps of a call. Those of the algorithms for GPUs of one node are inlined.
template <class Caller>
struct CollectiveExecutor {
  using Self = Participant<Caller>;

  /// Opens a call that no round through GPU memory carries the data of.
  static FARHEAP_INLINE Opening open_even(const Self& self, const Offer& offer, unsigned ready) {
    const Call call = self.call();
    const unsigned traits = traits_of(ready, offer.channels);
    const bool is_empty = !call.is_uneven() && call.bytes() == 0;
    if (!is_empty && (ready & TeamMemory::kGpuWorkspace) == 0) {
      const Algorithm algorithm = select_algorithm(call, {host_round_bytes(self.team, ready), false});
      if (algorithm == Algorithm::one_shot || algorithm == Algorithm::tree)
        return self.with_copy(
            [&](const Self& copy) { return send_in_round(copy, algorithm, offer.signature, traits); });
    }
    Opening opening = meet(self.caller, self.context, self.team, ready, offer.signature,
                           traits | (offer.places != 0 ? Traits::kSymmetric : 0), offer.places, offer.fences);
    if (is_empty && opening.status == Status::opened) opening.status = Status::done;
    return opening;
  }

  /// Opens a call whose data travels in a round through host memory.
  static FARHEAP_OUTLINE Opening send_in_round(const Self& self, Algorithm algorithm, Signature signature,
                                               unsigned traits) {
    Opening opening = algorithm == Algorithm::tree
                          ? run_tree(self, Header::of(signature, traits, 0))
                          : run_one_shot(self, Header::of(signature, traits | Traits::kSentData, 0));
    if (opening.status == Status::mismatch)
      opening.status = exchange_signatures(self.caller, self.context, self.team, signature);
    return opening;
  }

  /// Does one of `shares` shares of the work of a call that is open.
  static FARHEAP_INLINE bool work(const Self& self, Opening opening, unsigned share, unsigned shares) {
    const Algorithm algorithm = algorithm_after(self.call(), opening);
    if (algorithm == Algorithm::two_shot) {
      run_two_shot(self, share, shares);
      return true;
    }
    return self.with_copy([&](const Self& copy) {
      if (algorithm == Algorithm::hierarchical) return run_hierarchical(copy, opening.traits, share);
      return algorithm == Algorithm::chain ? run_chain(copy, opening.traits, share)
                                           : run_pairwise(copy, opening.traits, share);
    });
  }

  /// Follows the work of all shares.
  static FARHEAP_INLINE Status close(const Self& self, Opening opening) {
    if (algorithm_after(self.call(), opening) != Algorithm::two_shot) return Status::done;
    const Signature signature{static_cast<std::uint8_t>(self.name), 0, 0, Signature::none, 0, 0, {}};
    // Only an all-reduce has stored in other ranks' buffers. The loads of any call have returned by now.
    const Fences fences = self.call().is(FARHEAP_ALL_REDUCE) ? Fences::both : Fences::none;
    const unsigned ready = find_ready_memory(self.caller, self.team);
    const Status status = meet(self.caller, self.context, self.team, ready, signature, 0, 0, fences).status;
    return status == Status::opened ? Status::done : status;
  }

  /// Does all that follows the opening, with one group.
  static FARHEAP_INLINE Status finish(const Self& self, Opening opening) {
    if (opening.status != Status::opened) return opening.status;
    return work(self, opening, 0, 1) ? close(self, opening) : Status::failed;
  }

  /// An uneven call first exchanges its counts. The round that then opens it shows whether all data fits.
  static FARHEAP_OUTLINE Opening open_uneven(const Self& self, Offer offer, unsigned ready) {
    const farheap_collective& whole = self.arguments;
    farheap_collective counts{};
    counts.pattern = whole.pattern == FARHEAP_ALL_TO_ALL_UNEVEN ? FARHEAP_ALL_TO_ALL : FARHEAP_ALL_GATHER;
    counts.to = whole.received_counts;
    counts.from = whole.sent_counts;
    counts.count = 1;
    counts.element_bytes = sizeof(std::size_t);
    const Self counting{self.caller, self.context, self.team, counts, self.name};
    const Opening counted = open<void>(counting, {offer.signature, 0, 1}, ready);
    if (counted.status == Status::mismatch || counted.status == Status::failed) return counted;
    if (counted.status == Status::opened && !run_pairwise(counting, counted.traits, 0))
      return {Status::failed, 0};

    const std::uint64_t most = (std::uint64_t{1} << 47) / whole.element_bytes;
    std::uint64_t total = 0;
    FARHEAP_ROLLED
    for (int index = 0; index < self.team.size; ++index)
      total += whole.received_counts[index] < most ? whole.received_counts[index] : most;
    if (total > whole.count) {
      offer.signature.error = Signature::overflow;
      offer.signature.numbers[0] = total * whole.element_bytes;
      offer.signature.numbers[1] = self.call().bytes();
    }
    offer.fences = Fences::both;
    return open_even(self, offer, ready);
  }

  /// Tries the one-shot algorithm through GPU memory, with `T` as for `GpuOneShot`. If the call is not for
  /// that algorithm, the status is `needs_host_round` and `ready` is unchanged.
  template <class T>
  static FARHEAP_INLINE Opening try_on_gpu([[maybe_unused]] const Self& self,
                                           [[maybe_unused]] const Signature& signature,
                                           [[maybe_unused]] unsigned channels,
                                           [[maybe_unused]] unsigned& ready) {
#ifdef __CUDACC__
    const Call call = self.call();
    if ((ready & TeamMemory::kGpuWorkspace) != 0 && call.bytes() > 0 && !call.premultiplies() &&
        select_algorithm(call, {gpu_round_bytes(self.team, ready, self.caller.lanes()), false}) ==
            Algorithm::one_shot) {
      Opening opening = GpuOneShot<T, Caller>(self.caller, self.context, self.team, self.arguments)
                            .run(signature, traits_of(ready, channels));
      if (opening.status == Status::mismatch)
        opening.status = exchange_signatures(self.caller, self.context, self.team, signature);
      ready &= ~TeamMemory::kGpuWorkspace;
      return opening;
    }
#endif
    return {Status::needs_host_round, 0};
  }

  /// Opens a call that is not uneven.
  template <class T>
  static FARHEAP_INLINE Opening open(const Self& self, const Offer& offer, unsigned ready) {
    const Opening opening = try_on_gpu<T>(self, offer.signature, offer.channels, ready);
    return opening.status == Status::needs_host_round ? open_even(self, offer, ready) : opening;
  }
};

/// Opens any valid call. `T` is as for `GpuOneShot`.
template <class T, class Caller>
FARHEAP_INLINE Opening open_collective(const Participant<Caller>& self, const Offer& offer) {
  const Call call = self.call();
  if (!call.moves_data())
    return {run_barrier(self.caller, self.context, self.team, offer.signature, call.is(FARHEAP_BARRIER)), 0};
  const unsigned ready = find_ready_memory(self.caller, self.team);
  if (call.is_uneven()) {
    return self.with_copy([&](const Participant<Caller>& copy) {
      return CollectiveExecutor<Caller>::open_uneven(copy, offer, ready);
    });
  }
  return CollectiveExecutor<Caller>::template open<T>(self, offer, ready);
}

}  // namespace farheap::impl
