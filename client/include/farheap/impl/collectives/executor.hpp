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

  /// Returns the traits that the rank announces. `ready` is that of the `TeamMemory`.
  FARHEAP_ANYWHERE unsigned traits(unsigned ready) const {
    return (ready & (Traits::kHostScratch | Traits::kGpuScratch)) | Traits::of_channels(channels);
  }
  /// Returns the same for a round that carries no data, after which a two-shot call may follow.
  FARHEAP_ANYWHERE unsigned traits_with_places(unsigned ready) const {
    return traits(ready) | (places != 0 ? Traits::kSymmetric : 0);
  }
};

/// Returns the largest block that a rank can send beside its header through host memory.
FARHEAP_ANYWHERE std::uint64_t host_round_bytes(const TeamTable& team, unsigned ready) {
  const bool has_scratch = (ready & Traits::kHostScratch) != 0;
  return RoundSlots::of(team).slot_bytes(has_scratch ? team.memory.sizes.host_round_bytes()
                                                     : Workspace::kRoundBytes);
}

/// Whether the call is a `GpuOneShot` for a rank that moves up to `most_words` in one. `ready` is that of the
/// `TeamMemory`.
FARHEAP_ANYWHERE bool is_gpu_one_shot(const TeamTable& team, const Call& call, unsigned ready,
                                      unsigned most_words) {
  if ((ready & TeamMemory::kGpuWorkspace) == 0 || !call.moves_data() || call.bytes() == 0 ||
      call.premultiplies())
    return false;
  const bool has_scratch = (ready & Traits::kGpuScratch) != 0;
  const auto scratch_words = static_cast<unsigned>(team.memory.sizes.gpu_round_bytes() / sizeof(TaggedWord));
  const unsigned room = (has_scratch ? scratch_words : GpuWorkspace::kWords) / 2;
  return select_algorithm(call, {0, room < most_words ? room : most_words}) == Algorithm::one_shot;
}

/// Returns the algorithm for the work of a call that has been opened.
FARHEAP_ANYWHERE Algorithm algorithm_after(const Call& call, Opening opening) {
  return select_algorithm(call, {0, 0, (opening.traits & Traits::kSymmetric) != 0});
}

/// The steps of a call. Those of the algorithms for GPUs of one node are inlined.
template <class Caller>
struct CollectiveExecutor {
  using Self = Participant<Caller>;

  /// Opens a call that no round through GPU memory carries the data of.
  static FARHEAP_INLINE Opening open_even(const Self& self, const Offer& offer, unsigned ready) {
    const Call call = self.call();
    const bool is_empty = !call.is_uneven() && call.bytes() == 0;
    if (!is_empty && (ready & TeamMemory::kGpuWorkspace) == 0) {
      const Algorithm algorithm = select_algorithm(call, {host_round_bytes(self.team, ready)});
      if (algorithm == Algorithm::one_shot || algorithm == Algorithm::tree)
        return self.with_copy([&](const Self& copy) {
          return send_in_round(copy, algorithm, offer.signature, offer.traits(ready));
        });
    }
    Opening opening = meet(self.caller, self.context, self.team, ready, offer.signature,
                           offer.traits_with_places(ready), offer.places, offer.fences);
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

  /// Does one share of the work of a call that is open.
  static FARHEAP_INLINE bool work(const Self& self, Opening opening, Share share) {
    const Algorithm algorithm = algorithm_after(self.call(), opening);
    if (algorithm == Algorithm::two_shot) {
      run_two_shot(self, share);
      return true;
    }
    return self.with_copy([&](const Self& copy) {
      if (algorithm == Algorithm::hierarchical) return run_hierarchical(copy, opening.traits, share.index);
      return algorithm == Algorithm::chain ? run_chain(copy, opening.traits, share.index)
                                           : run_pairwise(copy, opening.traits, share.index);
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
    return work(self, opening, {}) ? close(self, opening) : Status::failed;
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
    const Opening counted = open(counting, {offer.signature, 0, 1}, ready);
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
                                           [[maybe_unused]] const Offer& offer,
                                           [[maybe_unused]] unsigned& ready) {
#ifdef __CUDACC__
    // This many words take as long as the two rounds of a two-shot call, and its copy for each rank.
    // In a broadcast, no rank both sends and receives that many.
    const unsigned words_of_thread = self.call().is(FARHEAP_BROADCAST) ? 48 : 24;
    const unsigned most_words = words_of_thread * self.caller.lanes() + 6 * self.team.size;
    if (is_gpu_one_shot(self.team, self.call(), ready, most_words)) {
      const GpuRound<Caller> round(self.caller, self.context, self.team);
      Opening opening = GpuOneShot<T, Caller>(self, round).run(offer.signature, offer.traits(ready));
      round.leave(opening.status);
      self.caller.sync();
      if (opening.status == Status::mismatch)
        opening.status = exchange_signatures(self.caller, self.context, self.team, offer.signature);
      ready &= ~TeamMemory::kGpuWorkspace;
      return opening;
    }
#endif
    return {Status::needs_host_round, 0};
  }

  /// Opens a call that is not uneven, and does not reduce.
  static FARHEAP_INLINE Opening open(const Self& self, const Offer& offer, unsigned ready) {
    const Opening opening = try_on_gpu<void>(self, offer, ready);
    return opening.status == Status::needs_host_round ? open_even(self, offer, ready) : opening;
  }
};

/// Opens any valid call, but never as a `GpuOneShot`.
template <class Caller>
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
  return CollectiveExecutor<Caller>::open_even(self, offer, ready);
}

}  // namespace farheap::impl
