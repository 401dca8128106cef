// The two-shot algorithm, for symmetric buffers on one node. After the call's first round, each rank loads
// what it needs from the others' sources. In an all-reduce it reduces one part, and stores that in every
// rank's destination. A second round tells the ranks that all have finished. No byte passes through scratch.
#pragma once

#include "farheap/impl/collectives/participant.hpp"

namespace farheap::impl {

/// The buffers of a call that other ranks access in this algorithm. A buffer that they do not access is null.
struct SharedBuffers {
  const void* source;
  const void* destination;

  FARHEAP_ANYWHERE static SharedBuffers of(const Call& call) {
    if (call.is(FARHEAP_ALL_GATHER) && call.is_in_place()) return {nullptr, call.destination()};
    return {call.source(), call.is(FARHEAP_ALL_REDUCE) ? call.destination() : nullptr};
  }
};

/// Returns a digest of where the shared buffers are in the heaps, or 0 if the algorithm cannot use them.
/// `can_reach(address, bytes)` says whether the caller can load and store there on every rank.
template <class CanReach>
FARHEAP_INLINE std::uint64_t digest_of_places(const JobContext& context, const Call& call,
                                              CanReach can_reach) {
  if (!call.team.is_flat() || call.team.nodes > 1 || call.is_uneven() || call.premultiplies()) return 0;
  if (call.team.size == 1) return 1;
  const SharedBuffers shared = SharedBuffers::of(call);
  bool is_usable = shared.source != nullptr || shared.destination != nullptr;
  const auto place_of = [&](const void* buffer, std::uint64_t bytes) {
    if (buffer == nullptr) return std::uint64_t{0};
    const Address address = locate(context, buffer, bytes);
    is_usable = is_usable && address.region != Region::none && can_reach(address, bytes);
    return bits(address.region, 56) | address.offset;
  };
  const std::uint64_t source = place_of(shared.source, call.source_bytes());
  const std::uint64_t destination = place_of(shared.destination, call.destination_bytes());
  return is_usable ? mix(mix(0, source), destination) | 1 : 0;
}

/// Where each rank has what this rank has at one place: `offset` past its entry of `bases`.
struct PeerPlaces {
  unsigned char* const* bases;
  std::int64_t offset;

  /// For the GPU heap the team's table is such a list. That spares each thread a list in `room`, whose every
  /// entry would miss the cache.
  template <class Caller>
  static FARHEAP_INLINE PeerPlaces of(const Participant<Caller>& self, const unsigned char* own,
                                      unsigned char** room) {
    const TeamTable& team = self.team;
    const Address address = locate(self.context, own, 1);
    if (Caller::kOnGpu && address.region == Region::gpu_heap &&
        (team.memory.ready & TeamMemory::kGpuWorkspace) != 0)
      return {team.gpu_workspaces, team.past_gpu_workspace(own)};
    FARHEAP_ROLLED
    for (int index = 0; index < team.size; ++index)
      room[index] = index == team.index ? const_cast<unsigned char*>(own)
                                        : mapped(self.context, address, team.ranks[index]);
    return {room, 0};
  }
};

template <class Caller>
FARHEAP_INLINE void reduce_from_peers(const Participant<Caller>& self, Share share) {
  const Call call = self.call();
  const TeamTable& team = self.team;
  const bool is_for_all = call.is(FARHEAP_ALL_REDUCE);
  const Span block{0, call.bytes()};
  const Span part = (is_for_all ? block.part(team.index, team.size) : block).part(share.index, share.count);
  if (part.bytes == 0) return;
  unsigned char* room[2][kMaxFanOut];
  const PeerPlaces operands = PeerPlaces::of(self, call.block_for(team.index) + part.start, room[0]);
  Reduction reduction{self.reduce_op(team.size, true, true), part.bytes, call.destination() + part.start,
                      operands.bases, operands.offset};
  if (is_for_all) {
    const PeerPlaces results = PeerPlaces::of(self, reduction.result, room[1]);
    reduction.result = nullptr;
    reduction.results = results.bases;
    reduction.result_offset = results.offset;
    reduction.result_count = team.size;
  }
  reduce(self.caller, reduction);
}

template <class Caller>
FARHEAP_INLINE void copy_from_peers(const Participant<Caller>& self, Share share) {
  const Call call = self.call();
  const TeamTable& team = self.team;
  const RankRange senders = call.senders();
  const Span part = Span{0, call.bytes()}.part(share.index, share.count);
  const bool is_in_destination = SharedBuffers::of(call).source == nullptr;
  const unsigned char* own = is_in_destination ? call.destination() : call.block_for(team.index);
  unsigned char* room[kMaxFanOut];
  const PeerPlaces sources = PeerPlaces::of(self, own, room);
  self.copy_all(senders.count, part.bytes, [&](int number) {
    // Ranks start with different senders, so that they do not all crowd one link.
    const int index = senders.count == 1 ? senders.first : around(team.index, number, team.size);
    const unsigned char* from = sources.bases[index] + sources.offset + part.start;
    return LocalCopy{call.block_from(index) + part.start,
                     from + (is_in_destination ? index * call.bytes() : 0), part.bytes};
  });
}

/// Does one share of the work between the two rounds.
template <class Caller>
FARHEAP_INLINE void run_two_shot(const Participant<Caller>& self, Share share) {
  if (self.call().senders().count == 0) return;
  self.call().reduces() ? reduce_from_peers(self, share) : copy_from_peers(self, share);
}

}  // namespace farheap::impl
