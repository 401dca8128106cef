// The one loop in which every operation waits, and the status word that ends the wait when the job fails.
//
// A `Caller` is the group of threads that makes an operation. device/groups.cuh defines the callers in a
// kernel, and the library defines `HostCaller` for a host thread.
#pragma once

#include "farheap/impl/job_context.hpp"
#include "farheap/impl/ordering.hpp"

namespace farheap::impl {

/// Why a wait has ended. On the host, `failed` also stands for an interrupt.
enum class WaitResult { ready, failed, expired };

FARHEAP_INLINE bool has_failed(const JobContext& context) { return load_relaxed(context.status) != 0; }

/// Fails the job, and returns false. If two faults race, either may be the one that is reported.
FARHEAP_INLINE bool fail(const JobContext& context, Fault fault) {
  if (!has_failed(context))
    store_release(context.status, fault.pack());  // pairs with the acquire in `JobState::throw_failure`
  return false;
}

/// Returns `result`, unless a last poll succeeds. While a caller slept, its condition may have come true
/// before the job failed or the timeout passed.
template <class Caller, class Ready>
FARHEAP_INLINE WaitResult unless_ready(WaitResult result, Ready& ready) {
  if constexpr (Caller::Pacer::kSleeps) {
    if (ready()) return WaitResult::ready;
  }
  return result;
}

/// Polls until `ready` returns true, the job fails, or `timeout_ns` passes. With a timeout of 0 it polls
/// once.
template <class Caller, class Ready>
FARHEAP_INLINE WaitResult await(const JobContext& context, std::uint64_t timeout_ns, Ready ready) {
  FARHEAP_ROLLED
  for (unsigned polls = timeout_ns == 0 ? 1 : Caller::Pacer::kEagerPolls; polls > 0; --polls) {
    if (ready()) return WaitResult::ready;
  }
  if (timeout_ns == 0) return WaitResult::expired;
  typename Caller::Pacer pacer;
  do {
    if (pacer.pause()) {
      if (pacer.sees_failure(context)) return unless_ready<Caller>(WaitResult::failed, ready);
      if (pacer.elapsed_ns() > timeout_ns)
        return unless_ready<Caller>(has_failed(context) ? WaitResult::failed : WaitResult::expired, ready);
    }
  } while (!ready());
  return WaitResult::ready;
}

/// Waits for up to the job's timeout. It is for a wait that cannot be retried, so a timeout fails the job
/// with `on_expiry`.
template <class Caller, class Ready>
FARHEAP_INLINE bool await_or_fail(const JobContext& context, Fault on_expiry, Ready ready) {
  const WaitResult result = await<Caller>(context, context.timeout_ns, ready);
  if (result == WaitResult::expired) return fail(context, on_expiry);
  return result == WaitResult::ready;
}

/// Runs `work` on the group's first thread, and returns its result to all threads.
template <class Caller, class Work>
FARHEAP_INLINE bool on_leader(Caller caller, Work work) {
  return caller.all(caller.lane() != 0 || work());
}

}  // namespace farheap::impl
