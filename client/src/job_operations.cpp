// The data path of host threads. Arguments are checked here, where a mistake can be refused without harm to
// the job; the operations themselves are those that kernels run.
#include "client/src/job.hpp"

namespace farheap::client {

using impl::Region;

void Job::check_rank(int rank) const {
  if (rank < 0 || rank >= size()) {
    throw Failure(Code::invalid_argument, "there is no rank ", rank, " in this job; use one from 0 to ",
                  size() - 1);
  }
}

impl::Address Job::check_symmetric(const void* pointer, std::uint64_t bytes, const char* role) const {
  const impl::Address address = impl::locate(table(), pointer, bytes);
  if (!heaps_->holds(address, bytes)) {
    throw Failure(Code::invalid_argument, role, " (", bytes, " bytes at ",
                  hex(reinterpret_cast<std::uintptr_t>(pointer)),
                  ") is not within an allocation of this job; pass this rank's own pointer into one");
  }
  return address;
}

void Job::check_counter(const farheap_counter* counter) const {
  if (check_symmetric(counter, sizeof *counter, "the counter").offset % alignof(farheap_counter) != 0) {
    throw Failure(Code::invalid_argument, "the counter at ", hex(reinterpret_cast<std::uintptr_t>(counter)),
                  " is not aligned to ", alignof(farheap_counter), " bytes");
  }
}

HostCaller Job::caller_for(const void* local, std::uint64_t bytes) {
  if (bytes == 0) return caller();
  if (local == nullptr)
    throw Failure(Code::invalid_argument, "the local buffer of ", bytes, " bytes is null");
  if (impl::locate(table(), local, 1).region != Region::none) {
    return caller(check_symmetric(local, bytes, "the local buffer").region == Region::gpu_heap);
  }
  const bool on_gpu = cuda::is_device_memory(local);
  if (on_gpu) device();
  return caller(on_gpu);
}

void Job::put(const impl::Copy& copy, const impl::Signal& signal) {
  check();
  check_rank(copy.rank);
  if (copy.bytes > 0) check_symmetric(copy.to, copy.bytes, "the destination");
  if (signal.wanted) check_counter(signal.counter);
  const HostCaller host = caller_for(copy.from, copy.bytes);
  if (!attempt([&] { return impl::put(host, table(), copy, signal); }))
    throw_failure(cat("put to rank ", copy.rank));
}

void Job::get(const impl::Copy& copy) {
  check();
  check_rank(copy.rank);
  if (copy.bytes > 0) check_symmetric(copy.from, copy.bytes, "the source");
  const HostCaller host = caller_for(copy.to, copy.bytes);
  if (!attempt([&] { return impl::get(host, table(), copy); }))
    throw_failure(cat("waited for a get from rank ", copy.rank));
}

std::uint64_t Job::count(const farheap_counter* counter) const {
  if (impl::locate(table(), counter, 1).region == Region::host_heap) return impl::count_of(counter);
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
  if (is_inherited() || left_) throw_unusable();
  check_counter(counter);
  std::uint64_t value = 0;
  const impl::Verdict verdict = impl::await<HostCaller>(table(), timeout_ns, [&] {
    value = count(counter);
    return value >= at_least;
  });
  if (verdict == impl::Verdict::ready) return;
  const std::string goal = cat("for a counter at ", value, " to reach ", at_least);
  if (impl::has_failed(table())) throw_failure("waited " + goal);
  throw Failure(Code::timed_out, "rank ", rank(), " waited ", format_duration(Duration(timeout_ns)), ' ',
                goal);
}

void Job::fence() {
  check();
  if (!impl::fence(caller(), table())) throw_failure("waited in a fence");
}

/// A finished kernel's commands are all in its ring, though perhaps behind a slot that a running one has yet
/// to fill. Looking for them there is much quicker than reading the kernels' cursor from the GPU.
bool Job::complete_kernel_commands() const {
  const GpuSide* side = heaps_->gpu();
  if (side == nullptr) return true;
  const auto& ring = *reinterpret_cast<const impl::Ring*>(side->ring.data());
  const impl::Ticket consumed = impl::load_acquire(&ring.consumed);  // these pair with `RingReader::publish`
  impl::Ticket end = consumed + impl::Ring::kSlots;
  for (; end > consumed; --end) {
    const std::uint64_t word = impl::load_relaxed(ring.slots[impl::Ring::index(end - 1)].words);
    if ((word & impl::Slot::kMark) == impl::Ring::mark(end - 1)) break;
  }
  // A slot that was reused during the search hid a command, but that one has been consumed.
  end = std::max(end, impl::load_acquire(&ring.consumed));
  return impl::await_proxy<HostCaller>(table(), [&] { return impl::load_acquire(&ring.completed) >= end; });
}

void Job::quiet() {
  check();
  if (!complete_kernel_commands() || !impl::quiet(caller(), table())) throw_failure("waited in a quiet");
}

void Job::barrier() {
  if (is_inherited() || left_) throw_unusable();
  const std::uint64_t number = impl::load_relaxed(&table().world->entered.number) + 1;
  if (impl::has_failed(table()) || !complete_kernel_commands() || !impl::barrier(caller(), table())) {
    throw_failure(cat("waited in barrier ", number, " of team world"));
  }
}

}  // namespace farheap::client
