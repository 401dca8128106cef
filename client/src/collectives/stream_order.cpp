#include "client/src/collectives/stream_order.hpp"

#include "client/src/collectives/stream_collective.hpp"
#include "farheap/impl/rma/batches.hpp"

namespace farheap::client {

/// A kernel that touched memory beyond its reach would take the whole context down.
void StreamOrder::check_reachable(const void* local, const char* role) const {
  if (impl::locate(job_.state.context(), local, 1).region != impl::Region::none ||
      gpu_.gpu().can_address(local))
    return;
  if (cuda::is_device_memory(local)) {
    throw Failure(Code::invalid_argument, role, " is memory of GPU ", cuda::Gpu::holding(local),
                  " to which this rank's GPU ", gpu_.gpu().ordinal(),
                  " has no access; allocate it on the rank's GPU, or enable access to it");
  }
  throw Failure(Code::invalid_argument, role,
                " is not memory that a kernel can address; use a heap, GPU memory or pinned memory");
}

void StreamOrder::control(ControlCall call) const {
  call.context = gpu_.kernel_context().address;
  gpu_.launch(call, {1, 1}, stream_);
}

void StreamOrder::put(const impl::Copy& copy, const impl::Atomic& signal) const {
  const bool signals = signal.op != impl::Operator::none;
  job_.checks.check_copy(copy, copy.to, "the destination");
  if (signals) job_.checks.check_atomic(signal, copy.rank);
  if (copy.bytes > 0) check_reachable(copy.from, "the source");
  const unsigned blocks = blocks_for(copy.bytes);
  gpu_.launch(TransferCall{gpu_.kernel_context().address, copy, true, blocks == 1 ? signal : impl::Atomic{}},
              {blocks, kBlockThreads}, stream_);
  if (blocks > 1 && signals)
    control({.kind = ControlCall::fence_and_signal, .atomic = signal, .rank = copy.rank});
}

void StreamOrder::get(const impl::Copy& copy) const {
  job_.checks.check_copy(copy, copy.from, "the source");
  if (copy.bytes > 0) check_reachable(copy.to, "the destination");
  gpu_.launch(TransferCall{gpu_.kernel_context().address, copy, false, {}},
              {blocks_for(copy.bytes), kBlockThreads}, stream_);
}

void StreamOrder::put_value(const farheap_transfer& transfer) const {
  const auto [to, from, bytes, rank] = transfer;
  impl::Atomic value{.width = static_cast<std::uint8_t>(bytes), .word = to};
  if (bytes > sizeof value.operand || from == nullptr || !HostCaller::can_touch(job_.state.context(), from))
    throw Failure(Code::invalid_argument, "a value is up to 8 bytes of host memory; put anything else");
  job_.checks.check_copy({to, from, bytes, rank, true}, to, "the destination");
  std::memcpy(&value.operand, from, bytes);
  control({.kind = ControlCall::put_value, .atomic = value, .rank = rank});
}

void StreamOrder::transfer_rows(const farheap_strided& rows, bool puts) const {
  job_.checks.check_each(rows.count, puts, [&](std::uint64_t row) { return impl::row_of(rows, row); });
  if (rows.count == 0 || rows.first.bytes == 0) return;
  for (const farheap_transfer& end : {rows.first, impl::row_of(rows, rows.count - 1)})
    check_reachable(puts ? end.from : end.to, puts ? "the source" : "the destination");
  gpu_.launch(RowsCall{gpu_.kernel_context().address, rows, puts},
              {blocks_for(rows.count * rows.first.bytes), kBlockThreads}, stream_);
}

void StreamOrder::await_counter(ControlCall::Kind kind, farheap_counter* counter,
                                std::uint64_t amount) const {
  job_.checks.check_counter(counter);
  control({.kind = kind, .atomic = impl::counting(counter, amount)});
}

void StreamOrder::wait(const farheap_watch& watch) const {
  job_.checks.check_watch(watch);
  for (const void* array : std::initializer_list<const void*>{watch.values, watch.skip, watch.indices}) {
    if (array != nullptr) check_reachable(array, "an array of the watch");
  }
  control({.kind = ControlCall::wait_words, .watch = watch});
}

void StreamOrder::run(Team& team, const farheap_collective& collective) const {
  const impl::Schedule schedule{team.table(), collective};
  try {
    team.check(collective);
    if (schedule.uses_buffers() && schedule.to_bytes() > 0) check_reachable(collective.to, "the destination");
    if (schedule.is(FARHEAP_ALL_TO_ALL_UNEVEN)) {
      check_reachable(collective.sent_counts, "the array of sent counts");
      check_reachable(collective.received_counts, "the array of received counts");
    }
  } catch (const Failure& failure) {
    // The other ranks' streams are waiting, and only a failure of the job can end their wait.
    job_.state.abandon(failure.what());
    throw;
  }
  StreamCollective(team, collective, stream_).launch();
}

}  // namespace farheap::client
