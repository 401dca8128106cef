// The data path of host threads. Arguments are checked here, where a mistake can be refused without harm to
// the job; the operations themselves are those that kernels run.
#include "client/src/job/job.hpp"
#include "client/src/rma/watch_text.hpp"
#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/values.hpp"
#include "farheap/impl/rma/watching.hpp"

namespace farheap::client {

using impl::Region;

void Job::check_rank(int rank) const {
  if (rank < 0 || rank >= size()) {
    throw Failure(Code::invalid_argument, "there is no rank ", rank, " in this job; use one from 0 to ",
                  size() - 1);
  }
}

impl::Address Job::check_mapped(const void* pointer, std::uint64_t bytes, const char* role) const {
  const impl::Address address = impl::locate(context(), pointer, bytes);
  if (!heaps_->holds(address, bytes, rank())) {
    throw Failure(Code::invalid_argument, role, " (", bytes, " bytes at ",
                  hex(reinterpret_cast<std::uintptr_t>(pointer)),
                  ") is not within an allocation of this job; pass this rank's own pointer into one");
  }
  return address;
}

void Job::check_live(const void* pointer, std::uint64_t bytes, const char* role, int rank) const {
  const LiveAllocations* live = heaps_->live();
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (live == nullptr || bytes == 0 || impl::locate(context(), pointer, 1).region == Region::none ||
      impl::is_live(live->list(), address, bytes, rank)) {
    return;
  }
  throw Failure(Code::invalid_argument, role, " at rank ", rank, " (", bytes, " bytes at ", hex(address),
                ") ", live->describe_bad_access(address, bytes, rank));
}

impl::Address Job::check_symmetric(const void* pointer, std::uint64_t bytes, const char* role) const {
  check_live(pointer, bytes, role, rank());
  return check_mapped(pointer, bytes, role);
}

impl::Address Job::check_remote(const void* pointer, std::uint64_t bytes, const char* role, int rank) const {
  check_live(pointer, bytes, role, rank);
  const impl::Address address = check_mapped(pointer, bytes, role);
  check_reaches(address, bytes, rank);
  return address;
}

void Job::check_reaches(impl::Address address, std::uint64_t bytes, int rank) const {
  if (impl::is_on_node(context(), rank) && !heaps_->holds(address, bytes, rank)) {
    throw Failure(Code::invalid_argument, "rank ", rank,
                  " is not in the team that allocated this memory; operations take ranks of the job");
  }
}

void Job::check_copy(const impl::Copy& copy, const void* remote, const char* role) const {
  check_rank(copy.rank);
  if (copy.bytes == 0) return;
  const farheap_remote* memory = copy.registered;
  if (memory == nullptr) {
    check_remote(remote, copy.bytes, role, copy.rank);
    return;
  }
  if (memory->job != context().job_tag || memory->region <= static_cast<std::uint32_t>(Region::gpu_heap)) {
    throw Failure(Code::invalid_argument, "the handle is not of memory registered in this job");
  }
  if (impl::locate_remote(context(), copy, nullptr).region == Region::none) {
    throw Failure(Code::invalid_argument, copy.bytes, " bytes at offset ", copy.offset,
                  " are not within the ", memory->bytes, " that are registered");
  }
}

void Job::check_atomic(const impl::Atomic& atomic, int rank) const {
  check_rank(rank);
  const bool counts = atomic.op == impl::Operator::count;
  const char* role = counts ? "the counter" : "the word";
  const std::uint64_t bytes = counts ? sizeof(farheap_counter) : atomic.width;
  const impl::Address word = check_remote(atomic.word, bytes, role, rank);
  if (word.offset % atomic.width != 0) {
    throw Failure(Code::invalid_argument, role, " at ", hex(reinterpret_cast<std::uintptr_t>(atomic.word)),
                  " is not aligned to ", atomic.width, " bytes");
  }
}

void Job::check_counter(const farheap_counter* counter) const {
  check_atomic(impl::counting(const_cast<farheap_counter*>(counter), 0), rank());
}

void Job::check_watch(const farheap_watch& watch) const {
  if (static_cast<unsigned>(watch.type) > FARHEAP_UINT64 ||
      static_cast<unsigned>(watch.need) > FARHEAP_SOME ||
      static_cast<unsigned>(watch.compare) > FARHEAP_AT_MOST) {
    throw Failure(Code::invalid_argument,
                  "a watch takes an integer type, and a need and a comparison of farheap.h");
  }
  const std::uint64_t width = impl::size_of(watch.type);
  if (watch.count > 0 &&
      check_symmetric(watch.words, std::min(watch.count, UINT64_MAX / 8) * width, "what is watched").offset %
              width !=
          0) {
    throw Failure(Code::invalid_argument, "the watched words are not aligned to ", width, " bytes");
  }
}

void Job::check_request(impl::Ticket request) const {
  if (request > impl::load_relaxed(&context().producer->reserved))
    throw Failure(Code::invalid_argument, "the request is not of this job");
}

HostCaller Job::caller_for(const void* local, std::uint64_t bytes) {
  if (bytes == 0) return caller();
  if (local == nullptr)
    throw Failure(Code::invalid_argument, "the local buffer of ", bytes, " bytes is null");
  if (impl::locate(context(), local, 1).region != Region::none) {
    return caller(check_symmetric(local, bytes, "the local buffer").region == Region::gpu_heap);
  }
  const bool on_gpu = cuda::is_device_memory(local);
  if (on_gpu) gpu();
  return caller(on_gpu);
}

void Job::put(const impl::Copy& copy, const impl::Atomic& signal) {
  check();
  check_copy(copy, copy.to, "the destination");
  if (signal.op != impl::Operator::none) check_atomic(signal, copy.rank);
  const HostCaller host = caller_for(copy.from, copy.bytes);
  if (!attempt([&] { return impl::put(host, context(), copy, signal); }))
    throw_failure(cat("put to rank ", copy.rank));
}

/// Flattened, it keeps its command in registers.
[[gnu::flatten]] void Job::put_value(void* to, std::uint64_t value, std::uint64_t bytes, int rank) {
  check();
  check_rank(rank);
  if (bytes - 1 >= sizeof value)
    throw Failure(Code::invalid_argument, "a value has 1 to 8 bytes, not ", bytes, "; use a plain put");
  const impl::Address remote = check_remote(to, bytes, "the destination", rank);
  const bool is_put = attempt([&] {
    unsigned char* twin = impl::mapped(context(), remote, rank);
    if (twin == nullptr)
      return impl::put_value_proxied(caller(), context(), rank, remote, static_cast<unsigned>(bytes), value);
    caller().copy_out(twin, remote.region, &value, bytes);
    return true;
  });
  if (!is_put) throw_failure(cat("put to rank ", rank));
}

void Job::get(const impl::Copy& copy) {
  check();
  check_copy(copy, copy.from, "the source");
  const HostCaller host = caller_for(copy.to, copy.bytes);
  if (!attempt([&] { return impl::get(host, context(), copy); }))
    throw_failure(cat("waited for a get from rank ", copy.rank));
}

void Job::check_each(std::uint64_t count, bool puts,
                     const std::function<farheap_transfer(std::uint64_t)>& at) {
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto [to, from, bytes, peer] = at(i);
    try {
      check_copy({to, from, bytes, peer, false}, puts ? to : from, puts ? "the destination" : "the source");
      caller_for(puts ? from : to, bytes);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "transfer ", i, ": ", failure.what());
    }
  }
}

void Job::transfer_each(std::uint64_t count, bool puts,
                        const std::function<farheap_transfer(std::uint64_t)>& at) {
  check();
  check_each(count, puts, at);
  if (!attempt([&] { return impl::transfer_each(caller(), context(), count, puts, at); }))
    throw_failure("started transfers");
}

void Job::apply(const impl::Atomic& atomic, int rank, void* old, bool blocking) {
  check();
  check_atomic(atomic, rank);
  const HostCaller host = caller_for(old, old != nullptr ? atomic.width : 0);
  if (!attempt([&] { return impl::apply(host, context(), atomic, rank, old, blocking); })) {
    throw_failure(cat("waited for an atomic at rank ", rank));
  }
}

template <class Ready, class DescribeGoal>
impl::WaitResult Job::await_signal(std::uint64_t timeout_ns, Ready ready, DescribeGoal describe_goal) {
  if (timeout_ns != FARHEAP_FOREVER) return impl::await<HostCaller>(context(), timeout_ns, ready);
  const auto slice_ns = static_cast<std::uint64_t>(link_.heartbeat_limit().count() / 4);
  for (bool was_alone = false;;) {
    const impl::WaitResult result = impl::await<HostCaller>(context(), slice_ns, ready);
    if (result != impl::WaitResult::expired) return result;
    // The slice since the last look has seen all that the other ranks and threads did before they went.
    if (was_alone) fail_as_alone(describe_goal());
    was_alone =
        !has_other_program_threads() && is_alone();  // which could break another thread's graph capture
  }
}

std::optional<std::uint64_t> Job::wait(const farheap_watch& watch, std::uint64_t timeout_ns) {
  check_joined();
  check_watch(watch);
  const bool on_gpu = watch.count > 0 && !HostCaller::can_touch(context(), watch.words);
  std::vector<std::uint64_t> snapshot(on_gpu ? watch.count : 0);
  farheap_watch seen = watch;
  if (on_gpu) seen.words = snapshot.data();

  std::uint64_t met = impl::kUnmet;
  const auto is_met = [&] {
    if (on_gpu)
      caller().copy_in(snapshot.data(), watch.words, Region::gpu_heap,
                       watch.count * impl::size_of(watch.type));
    met = impl::scan(seen);
    return met != impl::kUnmet;
  };
  const impl::WaitResult result = await_signal(timeout_ns, is_met, [&] { return describe_unmet(seen); });
  impl::fence_system();  // pairs with the release or the fence that came before the write of each word
  if (met != impl::kUnmet) return met;
  if (timeout_ns == 0 && !impl::has_failed(context())) return std::nullopt;
  throw_unmet(result, timeout_ns, describe_unmet(seen));
}

impl::Ticket Job::request() {
  check();
  return impl::load_relaxed(&context().producer->reserved);
}

void Job::wait_for_request(impl::Ticket request, std::uint64_t timeout_ns) {
  if (is_inherited()) throw_unusable();
  check_request(request);
  const auto is_complete = [&] { return request <= impl::refresh_completed(context()); };
  const impl::WaitResult result = impl::await<HostCaller>(context(), timeout_ns, is_complete);
  if (result != impl::WaitResult::ready) throw_unmet(result, timeout_ns, "for a request");
}

int Job::request_descriptor(impl::Ticket request) {
  check_joined();
  check_request(request);
  return notifier_.watch(*context().ring, request);
}

std::uint64_t Job::count(const farheap_counter* counter) const {
  if (impl::locate(context(), counter, 1).region == Region::host_heap) return impl::count_of(counter);
  farheap_counter copy{};
  caller().copy_in(&copy, counter, Region::gpu_heap, sizeof copy);
  return impl::count_of(&copy);
}

std::uint64_t Job::read(const farheap_counter* counter) {
  check();
  check_counter(counter);
  return count(counter);
}

void Job::wait(const farheap_counter* counter, std::uint64_t at_least, std::uint64_t timeout_ns) {
  check_joined();
  check_counter(counter);
  std::uint64_t value = 0;
  const auto is_reached = [&] {
    value = count(counter);
    return value >= at_least;
  };
  const auto describe_goal = [&] { return cat("for a counter at ", value, " to reach ", at_least); };
  const impl::WaitResult result = await_signal(timeout_ns, is_reached, describe_goal);
  if (result != impl::WaitResult::ready) throw_unmet(result, timeout_ns, describe_goal());
}

void Job::fence() {
  check();
  if (!impl::fence(caller(), context())) throw_failure("waited in a fence");
}

/// A finished kernel's commands are all in its ring, though perhaps behind a slot that a running one has yet
/// to fill. Looking for them there is much quicker than reading the kernels' cursor from the GPU.
bool Job::complete_kernel_commands() const {
  const GpuContext* side = heaps_->gpu();
  if (side == nullptr) return true;
  const impl::Ring& ring = side->ring();
  const impl::Ticket consumed = impl::load_acquire(&ring.consumed);  // these pair with `RingReader::publish`
  impl::Ticket end = consumed + impl::Ring::kSlots;
  for (; end > consumed; --end) {
    const std::uint64_t word = impl::load_relaxed(ring.slots[impl::Ring::index(end - 1)].words);
    if ((word & impl::Slot::kMark) == impl::Ring::mark(end - 1)) break;
  }
  // A slot that was reused during the search hid a command, but that one has been consumed.
  end = std::max(end, impl::load_acquire(&ring.consumed));
  return impl::await_proxy<HostCaller>(context(), [&] { return impl::load_acquire(&ring.completed) >= end; });
}

void Job::quiet() {
  check();
  if (!complete_kernel_commands() || !impl::quiet(caller(), context())) throw_failure("waited in a quiet");
}

}  // namespace farheap::client
