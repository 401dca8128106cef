#include "tests/stand_in/driver/kernels.hpp"

#include <iostream>

#include "client/src/gpu/kernel_calls.hpp"
#include "farheap/impl/rma/batches.hpp"
#include "farheap/impl/rma/watching.hpp"
#include "proto/delivery.hpp"
#include "tests/stand_in/driver/address_space.hpp"
#include "tests/stand_in/driver/errors.hpp"
#include "tests/stand_in/driver/kernel_caller.hpp"

namespace farheap::stand_in {
namespace {

void run(KernelCaller caller, const client::CopyCall& call) {
  for (std::uint64_t i = 0; i < call.rows.count; ++i) {
    const farheap_transfer row = impl::row_of(call.rows, i);
    move_bytes(Engine::compute, caller.gpu, row.to, row.from, row.bytes);
  }
  if (call.signal.op != impl::Operator::none) caller.signal(call.signal.word, call.signal);
}

void run(KernelCaller caller, const client::BatchCall& call) {
  for (const farheap_transfer& copy : call.copies)
    move_bytes(Engine::compute, caller.gpu, copy.to, copy.from, copy.bytes);
}

void run(KernelCaller caller, const client::TransferCall& call) {
  call.puts ? impl::put(caller, *call.context, call.copy, call.signal)
            : impl::get(caller, *call.context, call.copy);
}

void run(KernelCaller caller, const client::RowsCall& call) {
  const auto at = [&](std::uint64_t i) { return impl::row_of(call.rows, i); };
  if (impl::transfer_each(caller, *call.context, call.rows.count, call.puts, at))
    impl::quiet(caller, *call.context);
}

void run(KernelCaller caller, const client::ControlCall& call) {
  const impl::JobContext& context = *call.context;
  auto* counter = static_cast<farheap_counter*>(call.atomic.word);
  switch (call.kind) {
    case client::ControlCall::fence_and_signal:
      if (impl::fence(caller, context))
        impl::put(caller, context, {nullptr, nullptr, 0, call.rank, false}, call.atomic);
      return;
    case client::ControlCall::put_value: {
      const impl::Address place = impl::locate(context, call.atomic.word, call.atomic.width);
      if (unsigned char* to = impl::mapped(context, place, call.rank))
        return store_bytes(caller.gpu, to, &call.atomic.operand, call.atomic.width);
      impl::put(caller, context,
                {call.atomic.word, &call.atomic.operand, call.atomic.width, call.rank, true});
      return;
    }
    case client::ControlCall::quiet:
      impl::quiet(caller, context);
      return;
    case client::ControlCall::wait:
      impl::wait(caller, context, counter, call.atomic.operand, FARHEAP_FOREVER);
      return;
    case client::ControlCall::take:
      impl::take(caller, context, counter, call.atomic.operand);
      return;
    case client::ControlCall::wait_words:
      impl::wait_words(caller, context, call.watch, FARHEAP_FOREVER);
      return;
  }
}

/// In the order of the entries, which respects their stages.
void apply_batch(KernelCaller caller, delivery::Batch& batch, delivery::Header header, std::uintptr_t base) {
  for (const delivery::Entry& entry : std::span(batch.entries, header.entries)) {
    auto* place = std::bit_cast<std::byte*>(base + entry.place);
    delivery::Cell& cell = batch.cells[entry.first_cell];
    std::byte* data = reinterpret_cast<std::byte*>(&cell) + entry.place % sizeof cell;
    if (entry.access == delivery::Access::write) {
      move_bytes(Engine::compute, caller.gpu, place, data, entry.bytes);
    } else if (entry.access == delivery::Access::read) {
      move_bytes(Engine::compute, caller.gpu, data, place, entry.bytes);
    } else {
      const std::uint64_t old =
          caller.apply(place, {entry.op, static_cast<std::uint8_t>(entry.bytes), place, cell.low, cell.high});
      if (entry.access == delivery::Access::fetch) cell.low = old;
    }
  }
}

void run(KernelCaller caller, const delivery::BatchCall& call) {
  apply_batch(caller, *call.batch, call.header, 0);
}

void run(KernelCaller caller, const delivery::QueueCall& call) {
  const KernelCaller::Pacer age;
  std::uint32_t applied = 0;
  while (age.elapsed_ns() < delivery::QueueCall::kLongestRunNs && impl::load_relaxed(call.status) == 0) {
    impl::store_release(&call.queue->report, delivery::Report{call.launch, applied, true}.pack());
    delivery::Batch& batch = call.queue->batches[applied % delivery::Queue::kBatches];
    const auto header = delivery::Header::unpack(impl::load_acquire(&batch.header));
    if (header.launch != call.launch || header.lap != applied / delivery::Queue::kBatches % 2 ||
        header.entries == 0) {
      KernelCaller::Pacer::pause();
      continue;
    }
    apply_batch(caller, batch, header, reinterpret_cast<std::uintptr_t>(call.heap));
    ++applied;
  }
  impl::store_release(&call.queue->report, delivery::Report{call.launch, applied, false}.pack());
}

template <class... Calls>
std::function<void()> prepare_one_of(std::string_view name, const void* parameter, int gpu) {
  std::function<void()> work;
  const auto try_call = [&]<class Call>(const Call* call) {
    if (name != Call::kKernel) return;
    work = [gpu, copy = *call] {
      const std::shared_ptr<void> admission = AddressSpace::get().admit_kernel(gpu);
      run(KernelCaller{gpu}, copy);
    };
  };
  (try_call(static_cast<const Calls*>(parameter)), ...);
  return work;
}

}  // namespace

std::function<void()> prepare_kernel(std::string_view name, const void* parameter, int gpu) {
  std::function<void()> work =
      prepare_one_of<client::CopyCall, client::BatchCall, client::TransferCall, client::RowsCall,
                     client::ControlCall, delivery::BatchCall, delivery::QueueCall>(name, parameter, gpu);
  if (!work) std::cerr << cat("libcuda stand-in: it cannot run the kernel ", name, '\n');
  require(work != nullptr, kNotSupported);
  return work;
}

}  // namespace farheap::stand_in
