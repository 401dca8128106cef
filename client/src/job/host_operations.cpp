#include "client/src/job/host_operations.hpp"

#include <algorithm>

#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/values.hpp"

namespace farheap::client {

void HostOperations::put(const impl::Copy& copy, const impl::Atomic& signal) const {
  state_.check();
  checks_.check_copy(copy, copy.to, "the destination");
  if (signal.op != impl::Operator::none) checks_.check_atomic(signal, copy.rank);
  const HostCaller host = caller_for(copy.from, copy.bytes);
  if (!state_.attempt([&] { return impl::put(host, state_.context(), copy, signal); }))
    state_.throw_failure(cat("put to rank ", copy.rank));
}

/// It is flattened so that the command stays in registers.
[[gnu::flatten]] void HostOperations::put_value(void* to, std::uint64_t value, std::uint64_t bytes,
                                                int rank) const {
  state_.check();
  checks_.check_rank(rank);
  if (bytes == 0 || bytes > sizeof value)
    throw Failure(Code::invalid_argument, "a value has 1 to 8 bytes, not ", bytes, "; use a plain put");
  const impl::Address remote = checks_.check_remote(to, bytes, "the destination", rank);
  const bool is_put = state_.attempt([&] {
    unsigned char* target = impl::mapped(state_.context(), remote, rank);
    if (target == nullptr)
      return impl::put_value_proxied(state_.caller(), state_.context(), rank, remote,
                                     static_cast<unsigned>(bytes), value);
    state_.caller().copy_out(target, remote.region, &value, bytes);
    return true;
  });
  if (!is_put) state_.throw_failure(cat("put to rank ", rank));
}

void HostOperations::get(const impl::Copy& copy) const {
  state_.check();
  checks_.check_copy(copy, copy.from, "the source");
  const HostCaller host = caller_for(copy.to, copy.bytes);
  if (!state_.attempt([&] { return impl::get(host, state_.context(), copy); }))
    state_.throw_failure(cat("waited for a get from rank ", copy.rank));
}

void HostOperations::transfer_each(std::uint64_t count, bool puts, const TransferAt& at) const {
  state_.check();
  checks_.check_each(count, puts, at);
  if (!state_.attempt(
          [&] { return impl::transfer_each(state_.caller(), state_.context(), count, puts, at); }))
    state_.throw_failure("started transfers");
}

void HostOperations::apply(const impl::Atomic& atomic, int rank, void* old, bool blocking) const {
  state_.check();
  checks_.check_atomic(atomic, rank);
  const HostCaller host = caller_for(old, old != nullptr ? atomic.width : 0);
  if (!state_.attempt([&] { return impl::apply(host, state_.context(), atomic, rank, old, blocking); })) {
    state_.throw_failure(cat("waited for an atomic at rank ", rank));
  }
}

void HostOperations::fence() const {
  state_.check();
  if (!impl::fence(state_.caller(), state_.context())) state_.throw_failure("waited in a fence");
}

/// A finished kernel's commands are all in the kernels' ring, though perhaps behind a slot that a running
/// kernel has yet to fill. Searching the ring is much faster than reading the producer state from the GPU.
bool HostOperations::complete_kernel_commands() const {
  const GpuContext* gpu = state_.heaps().gpu();
  if (gpu == nullptr) return true;
  const impl::Ring& ring = gpu->ring();
  const impl::Ticket consumed = impl::load_acquire(&ring.consumed);  // these pair with `RingReader::publish`
  impl::Ticket end = consumed + impl::Ring::kSlots;
  for (; end > consumed; --end) {
    const std::uint64_t word = impl::load_relaxed(ring.slots[impl::Ring::index(end - 1)].words);
    if ((word & impl::Slot::kMark) == impl::Ring::mark(end - 1)) break;
  }
  // A slot that was reused during the search hid a command, but that one has been consumed.
  end = std::max(end, impl::load_acquire(&ring.consumed));
  return impl::await_proxy<HostCaller>(state_.context(),
                                       [&] { return impl::load_acquire(&ring.completed) >= end; });
}

void HostOperations::quiet() const {
  state_.check();
  if (!complete_kernel_commands() || !impl::quiet(state_.caller(), state_.context()))
    state_.throw_failure("waited in a quiet");
}

}  // namespace farheap::client
