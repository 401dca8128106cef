// The library's own kernels: the stream forms of the operations, and the host's copies within a GPU.
#include "client/src/gpu/collective_share.cuh"

using namespace farheap;
using namespace farheap::client;

namespace {

// For a kernel that is launched to overlap the end of the one before it.
__device__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
__device__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Keeps the stream from going on past a failed operation while a failure handler may yet end the process.
__device__ void hold_unless(bool ok, const impl::JobContext& context) {
  if (ok || block.lane() != 0) return;
  impl::store_relaxed(&context.producer->failed, 1);
  static_assert(offsetof(impl::Ring, holds_streams) == offsetof(impl::Ring, status) + sizeof(std::uint64_t));
  while (impl::load_relaxed(context.status + 1) != 0) __nanosleep(100'000);
}

/// Makes the ring synchronous unless a kernel has used it, and does a quiet. `impl::finish_proxied` explains
/// the order of the steps.
__device__ bool quiet_and_make_synchronous(const impl::JobContext& context, std::uint64_t* is_synchronous) {
  impl::ProducerState& producer = *context.producer;
  if (impl::load_relaxed(&producer.reserved) != 0) return impl::quiet(thread, context);
  impl::store_relaxed(&producer.is_synchronous, 1);
  __threadfence();
  if (!impl::quiet(thread, context)) return false;
  impl::store_relaxed(is_synchronous, 1);
  return true;
}

__device__ bool control(const ControlCall& call) {
  const impl::JobContext& context = *call.context;
  auto* counter = static_cast<farheap_counter*>(call.atomic.word);
  switch (call.kind) {
    case ControlCall::fence_and_signal:
      return impl::fence(thread, context) &&
             impl::put(thread, context, {nullptr, nullptr, 0, call.rank, false}, call.atomic);
    case ControlCall::put_value: {
      const std::uint64_t value = call.atomic.operand;
      return impl::put(thread, context, {call.atomic.word, &value, call.atomic.width, call.rank, true});
    }
    case ControlCall::quiet:
      return call.is_synchronous != nullptr ? quiet_and_make_synchronous(context, call.is_synchronous)
                                            : impl::quiet(thread, context);
    case ControlCall::wait:
      return impl::wait(thread, context, counter, call.atomic.operand, FARHEAP_FOREVER);
    case ControlCall::take:
      return impl::take(thread, context, counter, call.atomic.operand);
    default:
      return impl::wait_words(thread, context, call.watch, FARHEAP_FOREVER) != impl::kUnmet;
  }
}

/// Runs one block's part in a message.
__device__ bool run_message(const impl::JobContext& context, const GroupCall::Message& message,
                            unsigned number, impl::Share share) {
  const farheap_collective broadcast{FARHEAP_BROADCAST, message.type, FARHEAP_SUM,   0,
                                     message.to,        message.from, message.count, message.element_bytes};
  const impl::Participant<impl::Block> self{block, context, *message.team, broadcast, FARHEAP_SEND};
  LaunchState& state = *LaunchState::of(message.team);
  CollectiveShare part(self, state, share);
  impl::Opening opening;
  if (share.index > 0) {
    opening = part.await_opening(number);
  } else {
    // The last block of the queue's previous message may not have finished.
    while (share.count > 1 && threadIdx.x == 0 && impl::load_acquire(&state.calls) != number) continue;
    impl::Offer offer{self.call().signature(), 0, share.count};
    offer.signature.call = FARHEAP_SEND;
    opening = CollectiveShare::Executor::open(self, offer, impl::find_ready_memory(block, self.team));
    if (share.count > 1) part.announce(opening, number);
  }
  return part.finish(opening, message.ticket, false);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    stream_transfer(const __grid_constant__ TransferCall call) {
  const impl::JobContext& context = *call.context;
  const impl::Span share = impl::Span{0, call.copy.bytes}.part(blockIdx.x, gridDim.x);
  const impl::Copy copy{static_cast<char*>(call.copy.to) + share.start,
                        static_cast<const char*>(call.copy.from) + share.start, share.bytes, call.copy.rank,
                        true};
  hold_unless(call.puts ? impl::put(block, context, copy, call.signal) : impl::get(block, context, copy),
              context);
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    stream_rows(const __grid_constant__ RowsCall call) {
  const impl::JobContext& context = *call.context;
  const impl::Span share = impl::Span{0, call.rows.count}.part(blockIdx.x, gridDim.x);
  const auto at = [&](std::uint64_t i) { return impl::row_of(call.rows, share.start + i); };
  hold_unless(impl::transfer_each(block, context, share.bytes, call.puts, at) && impl::quiet(block, context),
              context);
}

extern "C" __global__ void __launch_bounds__(CopyCall::kMostThreads, 6)
    stream_copy(const __grid_constant__ CopyCall call) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned width = 1U << call.row_shift;
  const unsigned rows_at_once = gridDim.x * blockDim.x >> call.row_shift;
  await_earlier_kernels();
  let_next_kernel_start();
  for (std::uint64_t i = index >> call.row_shift; i < call.rows.count; i += rows_at_once) {
    const farheap_transfer row = impl::row_of(call.rows, i);
    impl::copy_bytes_inline<CopyCall::kLoadsInFlight>(row.to, row.from, row.bytes,
                                                      {index & (width - 1), width});
  }
  if (call.signal.op == impl::Operator::none) return;
  block.sync();
  if (threadIdx.x == 0 && is_last_to_arrive(call.arrivals, gridDim.x))
    thread.signal(call.signal.word, call.signal);
}

extern "C" __global__ void __launch_bounds__(CopyCall::kMostThreads, 6)
    stream_batch(const __grid_constant__ BatchCall call) {
  const farheap_transfer& copy = call.copies[blockIdx.x / call.blocks_per_copy];
  const impl::Lanes lanes{blockIdx.x % call.blocks_per_copy * blockDim.x + threadIdx.x,
                          call.blocks_per_copy * blockDim.x};
  await_earlier_kernels();
  let_next_kernel_start();
  impl::copy_bytes_inline<CopyCall::kLoadsInFlight>(copy.to, copy.from, copy.bytes, lanes);
}

extern "C" __global__ void stream_control(const __grid_constant__ ControlCall call) {
  await_earlier_kernels();
  const bool ok = control(call);
  // Not sooner: the next kernel could fill the GPU, while a peer waits for another stream of ours.
  if (ok) let_next_kernel_start();
  hold_unless(ok, *call.context);
}

extern "C" __global__ void __launch_bounds__(CollectiveCall::kMostThreads)
    stream_collective(const __grid_constant__ CollectiveCall call) {
  await_earlier_kernels();
  const impl::Participant<impl::Block> self{block, call.context, call.team, call.arguments,
                                            call.offer.signature.call};
  CollectiveShare part(self, *call.state, {blockIdx.x, gridDim.x});
  impl::Opening opening;
  if (call.stage == CollectiveCall::gpu_one_shot || call.stage == CollectiveCall::gpu_round) {
    opening = part.open_together(call.offer, call.stage == CollectiveCall::gpu_one_shot);
    if (opening.status == impl::Status::needs_host_round) return;
  } else if (blockIdx.x > 0 || call.stage == CollectiveCall::rest) {
    opening = part.await_opening(call.state->calls);
  } else {
    opening = impl::open_collective(self, call.offer);
    if (gridDim.x > 1 || call.stage == CollectiveCall::opening) part.announce(opening, call.state->calls);
  }
  // Not sooner: the next kernel could fill the GPU, while a peer waits for another stream of ours.
  if (opening.status == impl::Status::done || call.stage == CollectiveCall::opening) let_next_kernel_start();
  if (call.stage == CollectiveCall::opening) return;
  hold_unless(part.finish(opening, call.ticket, call.is_for_host) || call.is_for_host, call.context);
}

/// Each queue's first block comes before any queue's second, so no message waits for room on the GPU.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 2)
    stream_group(const __grid_constant__ GroupCall call) {
  const unsigned queue = blockIdx.x % call.queues;
  unsigned number = 0;
  bool is_first = true;
  bool ok = true;
  for (unsigned i = 0; i < call.count; ++i) {
    const GroupCall::Message& message = call.messages[i];
    if (message.queue != queue) continue;
    number = is_first ? LaunchState::of(message.team)->calls : number + 1;
    is_first = false;
    ok &= run_message(call.context, message, number, {blockIdx.x / call.queues, gridDim.x / call.queues});
  }
  hold_unless(ok, call.context);
}
