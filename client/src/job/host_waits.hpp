// The waits of host threads for counters, words and requests. Their timeouts do not fail the job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "client/src/job/argument_checks.hpp"
#include "client/src/job/job_state.hpp"
#include "client/src/job/request.hpp"
#include "client/src/job/survivors.hpp"
#include "client/src/rma/notifier.hpp"

namespace farheap::client {

/// A wait throws if its timeout passes, if it is interrupted, or if the job fails. Any thread may use it.
class HostWaits {
 public:
  HostWaits(JobState& state, const Survivors& survivors)
      : state_(state), checks_(state), survivors_(survivors) {}

  /// Returns the value of this rank's own counter.
  std::uint64_t read(const farheap_counter* counter) const;
  /// Waits until this rank's own counter is at least `at_least`.
  void wait(const farheap_counter* counter, std::uint64_t at_least, std::uint64_t timeout_ns) const;
  /// Waits for the condition, and returns the number of words that satisfy it. A poll that fails returns
  /// nothing instead of throwing, because programs poll in loops.
  std::optional<std::uint64_t> wait(const farheap_watch& watch, std::uint64_t timeout_ns) const;

  /// Returns a request for the operations that host threads have started so far.
  farheap_request request() const;
  /// Waits until those operations have taken effect. It also works after the rank has left.
  void wait_for_request(farheap_request request, std::uint64_t timeout_ns) const;
  /// Returns a descriptor that becomes readable when the request completes. The caller must close it.
  int request_descriptor(farheap_request request);
  /// Makes all those descriptors readable, and stops the thread that serves them.
  void stop_notifier() { notifier_.stop(); }

 private:
  OperationCounts started() const;
  OperationCounts checked(farheap_request request) const;
  std::uint64_t count(const farheap_counter* counter) const;
  /// Waits until `ready` returns true. Without a timeout, it fails the job once no signal can come any more.
  /// `describe_goal` completes "rank 0 waited ...".
  template <class Ready, class DescribeGoal>
  impl::WaitResult await_signal(std::uint64_t timeout_ns, Ready ready, DescribeGoal describe_goal) const;
  /// Throws why a wait has ended early. `goal` completes "rank 0 waited ...".
  [[noreturn]] void throw_unmet(impl::WaitResult result, std::uint64_t timeout_ns,
                                const std::string& goal) const;

  JobState& state_;
  ArgumentChecks checks_;
  const Survivors& survivors_;
  Notifier notifier_;
};

}  // namespace farheap::client
