#include "client/src/job/host_waits.hpp"

#include <vector>

#include "client/src/rma/watch_text.hpp"
#include "farheap/impl/rma/watching.hpp"

namespace farheap::client {

template <class Ready, class DescribeGoal>
impl::WaitResult HostWaits::await_signal(std::uint64_t timeout_ns, Ready ready,
                                         DescribeGoal describe_goal) const {
  if (timeout_ns != FARHEAP_FOREVER) return impl::await<HostCaller>(state_.context(), timeout_ns, ready);
  const auto slice_ns = static_cast<std::uint64_t>(state_.connection().heartbeat_limit().count() / 4);
  for (bool was_alone = false;;) {
    const impl::WaitResult result = impl::await<HostCaller>(state_.context(), slice_ns, ready);
    if (result != impl::WaitResult::expired) return result;
    // The slice that has just ended has seen every signal that was sent before the rank was found alone.
    if (was_alone) survivors_.fail_as_alone(describe_goal());
    // The threads are counted first, because asking whether the GPU is idle breaks another's graph capture.
    was_alone = !has_other_program_threads() && survivors_.is_alone();
  }
}

void HostWaits::throw_unmet(impl::WaitResult result, std::uint64_t timeout_ns,
                            const std::string& goal) const {
  if (impl::has_failed(state_.context())) state_.throw_failure("waited " + goal);
  if (result == impl::WaitResult::failed)
    throw Failure(Code::interrupted, "rank ", state_.rank(), " was interrupted while it waited ", goal);
  throw Failure(Code::timed_out, "rank ", state_.rank(), " waited ", format_duration(Duration(timeout_ns)),
                ' ', goal);
}

std::uint64_t HostWaits::count(const farheap_counter* counter) const {
  if (impl::locate(state_.context(), counter, 1).region == impl::Region::host_heap)
    return impl::count_of(counter);
  farheap_counter copy{};
  state_.caller().copy_in(&copy, counter, impl::Region::gpu_heap, sizeof copy);
  return impl::count_of(&copy);
}

std::uint64_t HostWaits::read(const farheap_counter* counter) const {
  state_.check();
  checks_.check_counter(counter);
  return count(counter);
}

void HostWaits::wait(const farheap_counter* counter, std::uint64_t at_least, std::uint64_t timeout_ns) const {
  state_.check_joined();
  checks_.check_counter(counter);
  std::uint64_t value = 0;
  const auto is_reached = [&] {
    value = count(counter);
    return value >= at_least;
  };
  const auto describe_goal = [&] { return cat("for a counter at ", value, " to reach ", at_least); };
  const impl::WaitResult result = await_signal(timeout_ns, is_reached, describe_goal);
  if (result != impl::WaitResult::ready) throw_unmet(result, timeout_ns, describe_goal());
}

std::optional<std::uint64_t> HostWaits::wait(const farheap_watch& watch, std::uint64_t timeout_ns) const {
  state_.check_joined();
  checks_.check_watch(watch);
  const bool on_gpu = watch.count > 0 && !HostCaller::can_touch(state_.context(), watch.words);
  std::vector<std::uint64_t> snapshot(on_gpu ? watch.count : 0);
  farheap_watch seen = watch;
  if (on_gpu) seen.words = snapshot.data();

  std::uint64_t met = impl::kUnmet;
  const auto is_met = [&] {
    if (on_gpu)
      state_.caller().copy_in(snapshot.data(), watch.words, impl::Region::gpu_heap,
                              watch.count * impl::size_of(watch.type));
    met = impl::scan(seen);
    return met != impl::kUnmet;
  };
  const impl::WaitResult result = await_signal(timeout_ns, is_met, [&] { return describe_unmet(seen); });
  impl::fence_system();  // pairs with the release or the fence that came before the write of each word
  if (met != impl::kUnmet) return met;
  if (timeout_ns == 0 && !impl::has_failed(state_.context())) return std::nullopt;
  throw_unmet(result, timeout_ns, describe_unmet(seen));
}

OperationCounts HostWaits::started() const {
  GpuContext* gpu = state_.heaps().gpu();
  return {impl::load_relaxed(&state_.context().producer->reserved),
          gpu != nullptr ? gpu->copies().started() : 0};
}

OperationCounts HostWaits::checked(farheap_request request) const {
  const OperationCounts counts = OperationCounts::unpack(request, started());
  checks_.check_request(counts.commands);
  return counts;
}

farheap_request HostWaits::request() const {
  state_.check();
  return started().pack();
}

void HostWaits::wait_for_request(farheap_request request, std::uint64_t timeout_ns) const {
  if (state_.is_inherited()) state_.throw_unusable();
  const OperationCounts counts = checked(request);
  const auto is_complete = [&] {
    return counts.commands <= impl::refresh_completed(state_.context()) &&
           (counts.gpu_copies == 0 || state_.heaps().gpu()->copies().has_completed(counts.gpu_copies));
  };
  const impl::WaitResult result = impl::await<HostCaller>(state_.context(), timeout_ns, is_complete);
  if (result != impl::WaitResult::ready) throw_unmet(result, timeout_ns, "for a request");
}

/// The notifier watches only the ring, so the copies on the GPU are completed first.
int HostWaits::request_descriptor(farheap_request request) {
  state_.check_joined();
  const OperationCounts counts = checked(request);
  if (counts.gpu_copies > 0) state_.heaps().gpu()->copies().complete();
  return notifier_.watch(*state_.context().ring, counts.commands);
}

}  // namespace farheap::client
