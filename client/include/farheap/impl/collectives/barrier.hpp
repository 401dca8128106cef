// The round without data. It is all of a barrier, and the start of any call that is too long for a round.
#pragma once

#include "farheap/impl/collectives/one_shot.hpp"
#include "farheap/impl/collectives/tree.hpp"

#ifdef __CUDACC__
#include "farheap/impl/collectives/gpu_round.cuh"
#endif

namespace farheap::impl {

/// Exchanges headers through host memory.
template <class Caller>
FARHEAP_OUTLINE Opening exchange_headers(Caller caller, const JobContext& context, const TeamTable& team,
                                         Header own) {
  const farheap_collective no_data{};
  const Participant<Caller> self{caller, context, team, no_data,
                                 static_cast<unsigned>(own.call & BarrierId::kCallMask)};
  return team.is_flat() ? exchange_headers_with_all(self, own) : exchange_headers_by_tree(self, own);
}

/// One thread reads a word of the host heap on `rank`.
template <class Caller>
FARHEAP_INLINE FetchResult read_word_of(Caller caller, const JobContext& context, const std::uint64_t* word,
                                        int rank) {
  const Address address = locate(context, word, sizeof *word);
  if (const unsigned char* theirs = mapped(context, address, rank))
    return {true, load_relaxed(reinterpret_cast<const std::uint64_t*>(theirs))};
  Command command = command_for(Opcode::fetch, rank, {}, 0);
  command.update = {Operator::read, sizeof *word, address, 0};
  return submit_and_wait(caller, context, command, false);
}

/// One thread reads every rank's signature, and notes each that differs from the one before.
template <class Caller>
FARHEAP_OUTLINE bool collect_signatures(Caller caller, const JobContext& context, const TeamTable& team) {
  Workspace& workspace = *team.workspace;
  std::uint64_t runs = 0;
  SignatureWords last{};
  for (int index = 0; index < team.size; ++index) {
    SignatureWords next{};
    bool is_new = index == 0;
    FARHEAP_ROLLED
    for (int i = 0; i < 4; ++i) {
      const FetchResult word = read_word_of(
          caller, context, reinterpret_cast<std::uint64_t*>(&workspace.signature) + i, team.ranks[index]);
      if (!word.has_arrived) return false;
      next.words[i] = word.word;
      is_new |= word.word != last.words[i];
    }
    last = next;
    if (!is_new) continue;
    workspace.signature_runs()[runs] = {static_cast<std::uint64_t>(index), reinterpret<Signature>(next)};
    if (++runs == Workspace::kMostRuns) break;
  }
  store_release(&workspace.runs, runs);
  return true;
}

/// Follows a round that has found a mismatch, so that each rank can say who called what.
template <class Caller>
FARHEAP_INLINE Status exchange_signatures(Caller caller, const JobContext& context, const TeamTable& team,
                                          Signature signature) {
  const auto meet = [&] {
    return exchange_headers(caller, context, team, {signature.call, 0}).status != Status::failed;
  };
  if (caller.lane() == 0) team.workspace->signature = signature;
  const bool ok =
      meet() && on_leader(caller, [&] { return collect_signatures(caller.solo(), context, team); }) && meet();
  return ok ? Status::mismatch : Status::failed;
}

/// Returns the parts of the team's memory that are ready, which are the same for the whole group, and
/// synchronises the group.
template <class Caller>
FARHEAP_INLINE unsigned find_ready_memory(Caller caller, const TeamTable& team) {
  if constexpr (Caller::kOnGpu) return static_cast<unsigned>(caller.share(team.memory.ready));
  return load_acquire(&team.memory.ready) & Traits::kHostScratch;  // pairs with `TeamTables::publish`
}

/// Waits until every rank has come, and compares their headers.
template <class Caller>
FARHEAP_INLINE Opening meet(Caller caller, const JobContext& context, const TeamTable& team,
                            [[maybe_unused]] unsigned ready, const Signature& signature, unsigned traits = 0,
                            std::uint64_t places = 0, [[maybe_unused]] Fences fences = Fences::both) {
  Opening opening{Status::needs_host_round, 0};
#ifdef __CUDACC__
  if ((ready & TeamMemory::kGpuWorkspace) != 0) {
    const GpuRound<Caller> round(caller, context, team);
    opening = round.exchange(signature, traits, places, fences);
    round.leave(opening.status);
    caller.sync();
  }
#endif
  if (opening.status == Status::needs_host_round)
    opening = exchange_headers(caller, context, team, Header::of(signature, traits, places));
  if (opening.status == Status::mismatch)
    opening.status = exchange_signatures(caller, context, team, signature);
  return opening;
}

/// Does a sync, or with `quiets` a barrier. Ranks compare `signature`.
template <class Caller>
FARHEAP_INLINE Status run_barrier(Caller caller, const JobContext& context, const TeamTable& team,
                                  const Signature& signature, bool quiets) {
  const unsigned ready = find_ready_memory(caller, team);
  // The round has the fences that a quiet needs, unless there is nobody to tell.
  const auto complete = [&] {
    if (team.size == 1) return complete_all<Caller>(context);
    const Ticket end = load_producer_word(&context.producer->reserved);
    return end <= load_producer_word(&context.producer->completed) || await_daemon<Caller>(context, end);
  };
  if (quiets && !on_leader(caller, complete)) return Status::failed;
  const Status status = meet(caller, context, team, ready, signature).status;
  return status == Status::opened ? Status::done : status;
}

/// Returns whether a kernel's call is done. A kernel has no way to report a mismatch and go on, so that fails
/// the job.
FARHEAP_INLINE bool finish_in_kernel(const JobContext& context, Status status) {
  if (status == Status::mismatch) fail(context, {Fault::Kind::disagreed, 0, 0});
  return status == Status::done;
}

}  // namespace farheap::impl
