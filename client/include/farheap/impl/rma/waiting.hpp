// The one loop in which every operation waits, and the status word that ends it when the job fails.
//
// A `Caller` is the group of threads that makes an operation: groups.cuh has the kinds in a kernel, and the
// library has one for a host thread.
#pragma once

#include "farheap/impl/rma/ordering.hpp"
#include "farheap/impl/table.hpp"

namespace farheap::impl {

enum class Verdict { ready, failed, expired };

FARHEAP_INLINE bool has_failed(const Table& table) { return load_relaxed(table.status) != 0; }

/// Fails the job, and returns false. If two faults race, either is the truth.
FARHEAP_INLINE bool fail(const Table& table, Fault fault) {
  if (!has_failed(table))
    store_release(table.status, fault.pack());  // pairs with the acquire in `Job::throw_failure`
  return false;
}

/// A caller that sleeps may have missed what it waits for, and the job have failed or its time run out only
/// since.
template <class Caller, class Ready>
FARHEAP_INLINE Verdict unless_ready(Verdict verdict, Ready& ready) {
  if constexpr (Caller::Pacer::kSleeps) {
    if (ready()) return Verdict::ready;
  }
  return verdict;
}

template <class Caller, class Ready>
FARHEAP_INLINE Verdict await(const Table& table, std::uint64_t timeout_ns, Ready ready) {
  FARHEAP_ROLLED
  for (unsigned polls = timeout_ns == 0 ? 1 : Caller::Pacer::kEagerPolls; polls > 0; --polls) {
    if (ready()) return Verdict::ready;
  }
  if (timeout_ns == 0) return Verdict::expired;
  typename Caller::Pacer pacer;
  do {
    if (pacer.pause()) {
      if (pacer.sees_failure(table)) return unless_ready<Caller>(Verdict::failed, ready);
      if (pacer.elapsed_ns() > timeout_ns)
        return unless_ready<Caller>(has_failed(table) ? Verdict::failed : Verdict::expired, ready);
    }
  } while (!ready());
  return Verdict::ready;
}

/// A wait that cannot be taken up again, so that running out of time fails the job with `on_expiry`.
template <class Caller, class Ready>
FARHEAP_INLINE bool await_or_fail(const Table& table, Fault on_expiry, Ready ready) {
  const Verdict verdict = await<Caller>(table, table.timeout_ns, ready);
  return verdict == Verdict::expired ? fail(table, on_expiry) : verdict == Verdict::ready;
}

/// The caller's first thread does `work`, and all learn whether it succeeded.
template <class Caller, class Work>
FARHEAP_INLINE bool led(Caller caller, Work work) {
  return caller.all(caller.lane() != 0 || work());
}

}  // namespace farheap::impl
