#include "client/src/abi/admission.hpp"

#include "client/src/elastic/admission_request.hpp"
#include "common/random.hpp"
#include "farheap/collectives.hpp"
#include "proto/limits.hpp"

namespace farheap::client {
namespace {

/// Returns null if the job does not form, as when a replacement has died.
std::unique_ptr<farheap_job> try_to_join(const Identity& identity) {
  try {
    return std::make_unique<farheap_job>(identity);
  } catch (const Failure& failure) {
    if (failure.code() == Code::interrupted) throw;
    identity.hooks.log(FARHEAP_LOG_WARNING, cat("an admission of replacements has failed: ", failure.what()));
    return nullptr;
  }
}

/// Returns this rank's place in the larger job. Its size is the job's own if no replacement waits.
Invitation invite_replacements(farheap_job& job) {
  const JobState& state = job.state;
  std::vector<farheap_peer> waiting;
  Invitation invitation;
  if (state.rank() == 0) {
    waiting = job.replacements.take_waiting(kMaxRanks - state.size());
    invitation.size = state.size() + static_cast<int>(waiting.size());
    invitation.nonce = waiting.empty() ? 0 : random_id();
  }
  // The replacements' time to join starts only once all ranks are here.
  job.teams.world().run(broadcast(&invitation, &invitation, 1, 0));
  if (!waiting.empty()) job.replacements.invite(waiting, invitation);
  invitation.rank = state.rank();
  return invitation;
}

/// Returns whether all ranks go on in `next`, which is null on a rank that could not join it.
///
/// If the job fails during the vote, some ranks may have its result and others not. A rank that has `next`
/// keeps it only if all survivors have it, because the others could not follow. It then claims `next` as the
/// job's successor, so that the ranks cannot continue in two jobs.
bool vote_for(farheap_job& job, farheap_job* next) {
  int has_joined = next != nullptr ? 1 : 0;
  try {
    job.teams.world().run(all_reduce(&has_joined, &has_joined, 1, Reduce::min));
    return has_joined != 0;
  } catch (const Failure& failure) {
    if (failure.code() != Code::job_failed || next == nullptr) throw;
    if (!job.survivors.have_all_joined(next->survivors)) throw;
    job.survivors.claim_succession(next->state.context().job_tag);
    return true;
  }
}

/// Shows the replacements that the job's ranks have kept `next`. Returns false if `next` has failed.
bool confirm(farheap_job& next) {
  try {
    next.teams.world().run({.pattern = FARHEAP_SYNC});
    return true;
  } catch (const Failure& failure) {
    if (failure.code() != Code::job_failed) throw;
    return false;
  }
}

}  // namespace

std::unique_ptr<farheap_job> admit_replacements(farheap_job& job, const Hooks& hooks) {
  job.state.check();
  std::unique_ptr<farheap_job> next;
  try {
    const Invitation invitation = invite_replacements(job);
    if (invitation.size == job.state.size()) return nullptr;
    Identity identity = invitation.applied_to(job.state.identity());
    identity.hooks = hooks;
    identity.is_replacement = false;
    next = try_to_join(identity);
  } catch (const Failure& failure) {
    if (failure.code() == Code::interrupted) job.state.throw_failure("admitted replacements");
    throw;
  }
  if (!vote_for(job, next.get())) return nullptr;

  job.replacements.close();
  confirm(*next);  // The program's next call reports a failure.
  try {
    job.leave();
  } catch (const Failure& failure) {
    if (failure.code() != Code::job_failed) throw;
  }
  return next;
}

std::unique_ptr<farheap_job> join_as_replacement(const Identity& identity) {
  const Backoff backoff(identity.hooks, identity.join_timeout());
  for (;;) {
    std::unique_ptr<farheap_job> job = try_to_join(request_admission(identity, backoff).applied_to(identity));
    if (job && confirm(*job)) return job;
    identity.hooks.check_interrupt();
  }
}

}  // namespace farheap::client
