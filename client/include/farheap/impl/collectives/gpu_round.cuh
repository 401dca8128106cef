// A round through GPU memory, for a team of up to `kMaxFanOut` ranks on one node. It is several times as fast
// as one through host memory, but works only if every rank is calling from a kernel.
//
// A kernel cannot know that beforehand. So it sends its header here, and while it waits it looks at host
// memory now and then. If a rank's header comes there instead, the kernel takes back what it has sent, and
// joins the round through host memory. No rank can finish that round before all have done so.
#pragma once

#include "farheap/impl/collectives/host_round.hpp"
#include "farheap/impl/collectives/tagged_words.cuh"

namespace farheap::impl {

/// How a wait for one rank's header has ended.
struct AwaitedHeader {
  Header header;
  Status status;        ///< `opened`, `failed` or `needs_host_round`
  bool has_shown_wait;  ///< Whether it has raised `Workspace::entered`.
};

/// One thread loads the two words of a header. Returns whether they have come.
FARHEAP_INLINE bool try_load_header(const TaggedWord* slot, std::uint32_t tag, Header& header) {
  const TaggedWord call = load_tagged(slot);
  const TaggedWord places = load_tagged(slot + 1);
  header = {value_of(call), value_of(places)};
  return has_tag(call, tag) && has_tag(places, tag);
}

/// One thread goes on waiting for the header of the rank with this index, which is late.
template <class Caller>
FARHEAP_OUTLINE AwaitedHeader await_late_header(const JobContext& context, const TeamTable& team,
                                                const TaggedWord* slot, std::uint32_t tag, int index,
                                                unsigned name) {
  constexpr unsigned kPollsPerLook = 256;
  Workspace& workspace = *team.workspace;
  AwaitedHeader awaited{{}, Status::opened, false};
  std::uint64_t round = 0;
  unsigned polls = 0;
  const auto is_decided = [&] {
    if (try_load_header(slot, tag, awaited.header)) return true;
    if (++polls % kPollsPerLook != kPollsPerLook / 8) return false;
    if (round == 0) round = load_relaxed(&workspace.rounds) + 1;
    if (polls > kPollsPerLook && !awaited.has_shown_wait) store_relaxed(&workspace.entered, round);
    awaited.has_shown_wait = polls > kPollsPerLook;
    if (!is_of_round(load_acquire(&workspace.headers[round % 2][index].call), round)) return false;
    // That header may be of the rank's next call, in which case this call's has come by now.
    if (!try_load_header(slot, tag, awaited.header)) awaited.status = Status::needs_host_round;
    return true;
  };
  const Fault on_expiry{Fault::Kind::sync_expired, static_cast<std::uint32_t>(team.ranks[index]),
                        BarrierId::pack(team.label, name, tag)};
  if (!await_or_fail<Caller>(context, on_expiry, is_decided)) awaited.status = Status::failed;
  return awaited;
}

template <class Caller>
class GpuRound {
 public:
  /// The team must have its GPU workspace. If several groups share the call, the first sends the header, and
  /// each reads all headers.
  FARHEAP_INLINE GpuRound(Caller caller, const JobContext& context, const TeamTable& team, Share share = {})
      : GpuRound(caller, context, team, share, team.memory.gpu_workspace->rounds | kTagged) {}
  /// Continues the round that has this tag.
  FARHEAP_INLINE GpuRound(Caller caller, const JobContext& context, const TeamTable& team, Share share,
                          std::uint32_t tag)
      : caller_(caller), context_(context), team_(team), share_(share), tag_(tag) {}

  FARHEAP_INLINE Share share() const { return share_; }
  FARHEAP_INLINE std::uint32_t tag() const { return tag_; }
  FARHEAP_INLINE unsigned parity() const { return tag_ % 2; }
  /// Returns the place of the rank with this index that matches a place in this rank's GPU heap.
  FARHEAP_INLINE TaggedWord* on_rank(TaggedWord* own, int index) const {
    return reinterpret_cast<TaggedWord*>(team_.gpu_workspaces[index] + team_.past_gpu_workspace(own));
  }

  /// Exchanges headers, and synchronises the group. The threads that handle no header skip nearly all of it.
  FARHEAP_INLINE Opening exchange(const Signature& signature, unsigned traits, std::uint64_t places,
                                  Fences fences) const {
    HeaderTally tally{{bits(traits, Header::kTraitsAt), 0}};
    bool needs_host_round = false;
    bool has_shown_wait = false;
    if (lane() < team_.size) {
      tally = {Header::of(signature, traits, places)};
      if (fences == Fences::both) fence_release();
      if (share_.index == 0) send_header(tally.own, tag_);
      FARHEAP_ROLLED
      for (int index = lane(); index < team_.size && !tally.has_failed; index += lanes()) {
        const AwaitedHeader awaited = await_header(index, signature.call);
        tally.add(awaited.header);
        tally.has_failed = awaited.status == Status::failed;
        needs_host_round |= awaited.status == Status::needs_host_round;
        has_shown_wait |= awaited.has_shown_wait;
      }
      if (fences != Fences::none) fence_acquire();
    }
    if (caller_.all(tally.is_unanimous() && !needs_host_round && !has_shown_wait))
      return {Status::opened, traits};
    if (!caller_.all(!needs_host_round)) return {Status::needs_host_round, 0};
    const Opening opening = tally.combine(caller_);
    if (has_shown_wait && opening.status != Status::failed)
      store_relaxed(&team_.workspace->entered, load_relaxed(&team_.workspace->rounds));
    return opening;
  }

  /// Ends the round, or takes back the header if the round is given up for one through host memory. One group
  /// calls it, once all have stopped reading their slots. It must be synchronised before the next round.
  FARHEAP_INLINE void leave(Status status) const {
    if (status == Status::needs_host_round) return send_header({}, 0);
    if (lane() == 0) team_.memory.gpu_workspace->rounds = tag_ + 1;
    if ((tag_ & kCleaningMask) >= kCleaningMask - 1) clean(team_, parity());
  }

 private:
  static constexpr std::uint32_t kTagged = 1U << 31;
  static constexpr std::uint32_t kCleaningMask = (1U << 30) - 1;

  FARHEAP_INLINE int lane() const { return static_cast<int>(caller_.lane()); }
  FARHEAP_INLINE int lanes() const { return static_cast<int>(caller_.lanes()); }
  FARHEAP_INLINE TaggedWord* header_from(int index) const {
    return team_.memory.gpu_workspace->headers[parity()][index];
  }

  FARHEAP_INLINE void send_header(Header header, std::uint32_t tag) const {
    FARHEAP_ROLLED
    for (int index = lane(); index < team_.size; index += lanes()) {
      TaggedWord* slot = on_rank(header_from(team_.index), index);
      store_tagged(slot, header.call, tag);
      store_tagged(slot + 1, header.places, tag);
    }
  }

  FARHEAP_INLINE AwaitedHeader await_header(int index, unsigned name) const {
    const TaggedWord* slot = header_from(index);
    Header header;
    FARHEAP_ROLLED
    for (int polls = 0; polls < 32; ++polls) {
      if (try_load_header(slot, tag_, header)) return {header, Status::opened, false};
    }
    return await_late_header<Caller>(context_, team_, slot, tag_, index, name);
  }

  /// Erases the tags of one set of slots, so that none is mistaken for a new one when the tags have wrapped.
  static FARHEAP_OUTLINE void clean(const TeamTable& team, unsigned parity) {
    const auto erase = [&](TaggedWord* both_sets, unsigned words) {
      FARHEAP_ROLLED
      for (unsigned i = Caller::lane(); i < words / 2; i += Caller::lanes())
        store_tagged(both_sets + parity * (words / 2) + i, 0, 0);
    };
    erase(team.memory.gpu_workspace->words, GpuWorkspace::kWords);
    if ((Caller::share(team.memory.ready) & Traits::kGpuScratch) != 0)
      erase(reinterpret_cast<TaggedWord*>(team.memory.gpu_scratch),
            team.memory.sizes.gpu_round_bytes() / sizeof(TaggedWord));
    fence_release();
  }

  Caller caller_;
  const JobContext& context_;
  const TeamTable& team_;
  Share share_;
  std::uint32_t tag_;
};

}  // namespace farheap::impl
