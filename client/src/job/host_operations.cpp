#include "client/src/job/host_operations.hpp"

#include <algorithm>
#include <vector>

#include "client/src/rma/mapped_rows.hpp"
#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/values.hpp"

namespace farheap::client {

void HostOperations::put(const impl::Copy& copy, const impl::Atomic& signal) const {
  state_.check();
  checks_.check_copy(copy, copy.to, "the destination");
  if (signal.op != impl::Operator::none) checks_.check_atomic(signal, copy.rank);
  const HostCaller host = caller_for(copy.from, copy.bytes);
  const bool is_put = state_.attempt([&] {
    if (!copy.blocking && signal.op == impl::Operator::none && try_start_gpu_copy(copy, true)) return true;
    return impl::put(host, state_.context(), copy, signal);
  });
  if (!is_put) state_.throw_failure(cat("put to rank ", copy.rank));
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
  const bool is_got = state_.attempt([&] {
    if (!copy.blocking && try_start_gpu_copy(copy, false)) return true;
    return impl::get(host, state_.context(), copy);
  });
  if (!is_got) state_.throw_failure(cat("waited for a get from rank ", copy.rank));
}

void HostOperations::transfer_each(std::uint64_t count, bool puts, const TransferAt& at) const {
  state_.check();
  checks_.check_each(count, puts, at);
  start_each(count, puts, at);
}

void HostOperations::transfer_rows(const farheap_strided& rows, bool puts) const {
  state_.check();
  checks_.check_rows(rows, puts);
  const std::optional<GpuCopy> copy = rows.count > 1 ? as_gpu_copy(rows, puts) : std::nullopt;
  if (copy && state_.attempt([&] { return state_.heaps().gpu()->copies().try_start_rows(*copy); })) return;
  state_.check();
  start_each(rows.count, puts, [&](std::uint64_t row) { return impl::row_of(rows, row); });
}

/// Returns the rows with their mapped addresses, if they take the direct path and have a side in GPU memory.
std::optional<GpuCopy> HostOperations::as_gpu_copy(const farheap_strided& rows, bool puts) const {
  GpuContext* gpu = state_.heaps().gpu();
  if (gpu == nullptr) return std::nullopt;
  const std::optional<MappedRows> mapped = map_rows(state_.context(), rows, puts);
  if (!mapped) return std::nullopt;
  const void* local = puts ? rows.first.from : rows.first.to;
  if (mapped->heap != impl::Region::gpu_heap && !HostCaller::is_on_gpu(state_.context(), local))
    return std::nullopt;
  return GpuCopy{mapped->rows, mapped->is_within_gpu(state_.context(), *gpu)};
}

bool HostOperations::try_start_gpu_copy(const impl::Copy& copy, bool puts) const {
  if (copy.registered != nullptr) return false;
  const std::optional<GpuCopy> row = as_gpu_copy(as_row(copy), puts);
  if (row) state_.heaps().gpu()->copies().start({&*row, 1});
  return row.has_value();
}

/// The GPU's copies start together, and first, so that they run while this thread makes the other transfers.
void HostOperations::start_each(std::uint64_t count, bool puts, const TransferAt& at) const {
  const auto start_others = [&](std::uint64_t number, const auto& other_at) {
    return impl::transfer_each(state_.caller(), state_.context(), number, puts, other_at);
  };
  const bool are_started = state_.attempt([&] {
    GpuContext* gpu = state_.heaps().gpu();
    if (gpu == nullptr) return start_others(count, at);
    std::vector<GpuCopy> copies;
    std::vector<farheap_transfer> others;
    for (std::uint64_t i = 0; i < count; ++i) {
      const farheap_transfer transfer = at(i);
      if (const std::optional<GpuCopy> row = as_gpu_copy({transfer, 1}, puts)) {
        copies.push_back(*row);
      } else {
        others.push_back(transfer);
      }
    }
    if (!copies.empty()) gpu->copies().start(copies);
    return start_others(others.size(), [&](std::uint64_t i) { return others[i]; });
  });
  if (!are_started) state_.throw_failure("started transfers");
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
  if (!complete_gpu_copies() || !impl::fence(state_.caller(), state_.context()))
    state_.throw_failure("waited in a fence");
}

bool HostOperations::complete_gpu_copies() const {
  GpuContext* gpu = state_.heaps().gpu();
  return gpu == nullptr || state_.attempt([&] {
    gpu->copies().complete();
    return true;
  });
}

/// A finished kernel's commands are all in the kernels' ring, though perhaps behind a slot that a running
/// kernel has yet to fill. Searching the ring is much faster than reading the producer state from the GPU.
bool HostOperations::complete_kernel_commands() const {
  const GpuContext* gpu = state_.heaps().gpu();
  if (gpu == nullptr || impl::load_relaxed(gpu->is_synchronous()) != 0) return true;
  const impl::Ring& ring = gpu->ring();
  const impl::Ticket consumed = impl::load_acquire(&ring.consumed);  // these pair with `RingReader::publish`
  impl::Ticket end = consumed + impl::Ring::kSlots;
  for (; end > consumed; --end) {
    const std::uint64_t word = impl::load_relaxed(ring.slots[impl::Ring::index(end - 1)].words);
    if ((word & impl::Slot::kMark) == impl::Ring::mark(end - 1)) break;
  }
  // A slot that was reused during the search hid a command, but that one has been consumed.
  impl::fence_acquire();  // keeps the search before this read, and pairs with the release of a reused slot
  end = std::max(end, impl::load_acquire(&ring.consumed));
  return impl::await_proxy<HostCaller>(state_.context(),
                                       [&] { return impl::load_acquire(&ring.completed) >= end; });
}

void HostOperations::quiet() const {
  state_.check();
  if (!complete_gpu_work() || !impl::quiet(state_.caller(), state_.context()))
    state_.throw_failure("waited in a quiet");
}

}  // namespace farheap::client
