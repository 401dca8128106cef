// The one loop in which every operation waits, and the status word that ends it when the job fails.
//
// A `Caller` is the group of threads that makes an operation: groups.cuh has the kinds in a kernel, and the
// library has one for a host thread.
#pragma once

#include "farheap/impl/job_context.hpp"
#include "farheap/impl/rma/ordering.hpp"

namespace farheap::impl {

enum class WaitResult { ready, failed, expired };

FARHEAP_INLINE bool has_failed(const JobContext& context) { return load_relaxed(context.status) != 0; }

/// Fails the job, and returns false. If two faults race, either is the truth.
FARHEAP_INLINE bool fail(const JobContext& context, Fault fault) {
  if (!has_failed(context))
    store_release(context.status, fault.pack());  // pairs with the acquire in `JobState::throw_failure`
  return false;
}

/// A caller that sleeps may have missed what it waits for, and the job have failed or its time run out only
/// since.
template <class Caller, class Ready>
FARHEAP_INLINE WaitResult unless_ready(WaitResult result, Ready& ready) {
  if constexpr (Caller::Pacer::kSleeps) {
    if (ready()) return WaitResult::ready;
  }
  return result;
}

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

/// A wait that cannot be taken up again, so that running out of time fails the job with `on_expiry`.
template <class Caller, class Ready>
FARHEAP_INLINE bool await_or_fail(const JobContext& context, Fault on_expiry, Ready ready) {
  const WaitResult result = await<Caller>(context, context.timeout_ns, ready);
  if (result == WaitResult::expired) return fail(context, on_expiry);
  return result == WaitResult::ready;
}

/// The caller's first thread does `work`, and all learn whether it succeeded.
template <class Caller, class Work>
FARHEAP_INLINE bool on_leader(Caller caller, Work work) {
  return caller.all(caller.lane() != 0 || work());
}

}  // namespace farheap::impl
