// A team's barrier, which also finds out whether all ranks are making the same call.
#pragma once

#include "farheap/impl/collectives/team_table.hpp"
#include "farheap/impl/rma/operations.hpp"

namespace farheap::impl {

enum class Met : std::uint64_t { agreed, disagreed, failed };

/// One thread reads it for its group: the word is in host memory, where a GPU's reads of it take turns.
template <class Caller>
FARHEAP_INLINE std::uint64_t next_barrier(Caller caller, const TeamTable& team) {
  return caller.share(caller.lane() == 0 ? load_relaxed(&team.meeting->entered) + 1 : 0);
}

/// One thread writes a word of a workspace at the same address on `rank`, after a fence.
template <class Caller>
FARHEAP_INLINE bool put_word(Caller caller, const JobContext& context, const void* word, std::uint64_t value,
                             int rank, Opcode opcode = Opcode::put) {
  const Address address = locate(context, word, sizeof value);
  if (unsigned char* peer_address = mapped(context, address, rank)) {
    fence_system();
    store_relaxed(reinterpret_cast<std::uint64_t*>(peer_address),
                  value);  // pairs with the acquire in `exchange_flags`
    return true;
  }
  Command command = command_for(opcode, rank, address, sizeof value);
  command.local = value;
  return submit(caller, context, command, true);
}

template <class Caller>
FARHEAP_INLINE bool tell(Caller caller, const JobContext& context, const TeamTable& team,
                         std::uint64_t barrier, int round, std::uint64_t flag, Opcode opcode = Opcode::put) {
  return put_word(caller, context, &team.meeting->flags[barrier % 2][round], flag,
                  team.ranks[(team.index + (1 << round)) % team.size], opcode);
}

/// How the job fails if a wait for `teller` in that barrier runs out of time. `call` is a pattern or a flag.
FARHEAP_INLINE Fault lateness(const TeamTable& team, std::uint64_t call, std::uint64_t barrier, int teller,
                              bool is_relayed) {
  return {Fault::Kind::sync_expired, static_cast<std::uint32_t>(teller),
          BarrierId::pack(team.label, call, barrier) | (is_relayed ? BarrierId::kRelayed : 0)};
}

/// A host thread can find out which ranks have not come, so it has a wait of its own.
template <class Caller, class Ready>
FARHEAP_INLINE bool await_flag([[maybe_unused]] Caller caller, const JobContext& context, Fault on_expiry,
                               Ready ready) {
  if constexpr (Caller::kOnGpu) {
    return await_or_fail<Caller>(context, on_expiry, ready);
  } else {
    return caller.await_ranks(context, on_expiry.number, ready);
  }
}

FARHEAP_INLINE std::uint64_t first_flag(std::uint64_t barrier, std::uint64_t digest, bool dissents) {
  return barrier << Meeting::kNumberAt | (dissents ? Meeting::kDissent : 0) | (digest & Meeting::kDigestMask);
}

/// One thread waits until every rank has come this far. Dissent spreads with the flags, so all get one
/// answer. `has_told` is about the first round.
template <class Caller>
FARHEAP_INLINE Met exchange_flags(Caller caller, const JobContext& context, const TeamTable& team,
                                  std::uint64_t barrier, std::uint64_t flag, bool has_told) {
  Meeting& meeting = *team.meeting;
  store_relaxed(&meeting.entered, barrier);
  for (int round = 0; (1 << round) < team.size; ++round) {
    const int teller = team.ranks[(team.index + team.size - (1 << round)) % team.size];
    Fault fault = lateness(team, flag, barrier, teller, round > 0);
    std::uint64_t heard = 0;
    const auto has_heard = [&] {
      heard = load_acquire(&meeting.flags[barrier % 2][round].word);
      return (heard ^ flag) >> Meeting::kNumberAt == 0 || heard == Meeting::kDeparted;
    };
    if ((round > 0 || !has_told) && !tell(caller, context, team, barrier, round, flag)) return Met::failed;
    if (!await_flag(caller, context, fault, has_heard)) return Met::failed;
    if (heard == Meeting::kDeparted) {
      fault.kind = Fault::Kind::sync_peer_left;
      fail(context, fault);
      return Met::failed;
    }
    if (heard != flag) flag |= Meeting::kDissent;
  }
  return (flag & Meeting::kDissent) != 0 ? Met::disagreed : Met::agreed;
}

template <class Caller>
FARHEAP_OUTLINE Met meet(Caller caller, const JobContext& context, const TeamTable& team,
                         std::uint64_t barrier, std::uint64_t digest, bool dissents) {
  return exchange_flags(caller, context, team, barrier, first_flag(barrier, digest, dissents), false);
}

/// One thread waits for the letter of a rank on another node.
template <class Caller>
FARHEAP_INLINE bool await_postmark(const JobContext& context, const TeamTable& team, std::uint64_t barrier,
                                   int index) {
  // Pairs with the daemon's update of the word, which follows the letter.
  const auto is_marked = [&] { return load_acquire(team.postmarks(barrier) + index) == barrier; };
  return await_or_fail<Caller>(context, lateness(team, FARHEAP_ALL_REDUCE, barrier, team.ranks[index], true),
                               is_marked);
}

/// Whether every rank that sends this one a flag has departed. That is so if all the other ranks have.
FARHEAP_INLINE bool has_heard_only_departures(const TeamTable& team) {
  for (int round = 0; (1 << round) < team.size; ++round) {
    const auto has_departed = [&](int set) {
      return load_relaxed(&team.meeting->flags[set][round].word) == Meeting::kDeparted;
    };
    if (!has_departed(0) && !has_departed(1)) return false;
  }
  return team.size > 1;
}

struct SignatureWords {
  std::uint64_t words[4];

  /// Its low bits are the call, by which a fault names it.
  FARHEAP_ANYWHERE std::uint64_t digest() const {
    std::uint64_t digest = 0;
    for (const std::uint64_t word : words) {
      digest = (digest ^ word) * 0x9e3779b97f4a7c15;
      digest ^= digest >> 29;
    }
    return digest << Signature::kStepAt | (words[0] & BarrierId::kCallMask);
  }
};

/// One thread gives its signature to every rank, so that each can say who called what.
template <class Caller>
FARHEAP_OUTLINE Met air_disagreement(Caller caller, const JobContext& context, const TeamTable& team,
                                     const SignatureWords& mine) {
  const auto* place = reinterpret_cast<const std::uint64_t*>(team.signatures() + team.index);
  for (int i = 0; i < 4 * team.size; ++i) {
    if (!put_word(caller, context, place + i % 4, mine.words[i % 4], team.ranks[i / 4])) return Met::failed;
  }
  store_relaxed(&team.meeting->disagreed, 1);
  if (!complete_all<Caller>(context) ||
      meet(caller, context, team, next_barrier(caller, team), mine.words[0], false) == Met::failed)
    return Met::failed;
  if (Caller::kOnGpu)
    fail(context, {Fault::Kind::disagreed, 0, 0});  // a kernel has no way to report it and go on
  return Met::disagreed;
}

/// A barrier, without a quiet, in which ranks compare their signatures.
template <class Caller>
FARHEAP_INLINE Met agree(Caller caller, const JobContext& context, const TeamTable& team,
                         const Signature& signature, std::uint64_t barrier) {
  Met met = Met::agreed;
  caller.sync();
  if (caller.lane() == 0) {
    const auto mine = reinterpret<SignatureWords>(signature);
    met =
        meet(caller.solo(), context, team, barrier, mine.digest(), signature.complaint != Signature::content);
    if (met == Met::disagreed) met = air_disagreement(caller.solo(), context, team, mine);
  }
  return static_cast<Met>(caller.share(static_cast<std::uint64_t>(met)));
}

template <class Caller>
FARHEAP_INLINE Met agree(Caller caller, const JobContext& context, const TeamTable& team,
                         const Signature& signature) {
  return agree(caller, context, team, signature, caller.lane() == 0 ? next_barrier(caller.solo(), team) : 0);
}

/// A quiet that leaves its fence to the barrier that follows, if that tells anyone.
template <class Caller>
FARHEAP_INLINE bool quiet_for_barrier(Caller caller, const JobContext& context, const TeamTable& team) {
  if (team.size == 1) return quiet(caller, context);
  caller.sync();
  return on_leader(caller, [&] {
    return await_completion<Caller>(context, load_producer_word(&context.producer->reserved));
  });
}

/// The whole of a sync or a barrier.
template <class Caller>
FARHEAP_INLINE bool run_meeting(Caller caller, const JobContext& context, const TeamTable& team,
                                farheap_pattern pattern) {
  return (pattern != FARHEAP_BARRIER || quiet_for_barrier(caller, context, team)) &&
         agree(caller, context, team, {static_cast<std::uint8_t>(pattern)}) == Met::agreed;
}

}  // namespace farheap::impl
