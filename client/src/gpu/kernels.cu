// The library's own kernels: the stream forms of the operations, and the host's copies within a GPU.
#include "client/src/gpu/small_team.cuh"

using namespace farheap;
using namespace farheap::client;

namespace {

/// Keeps the stream from going on past a failed operation while a failure handler may yet end the process.
__device__ void hold_unless(bool ok, const impl::JobContext& context) {
  if (ok || block.lane() != 0) return;
  impl::store_relaxed(&context.producer->failed, 1);  // for `run_stage`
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

/// One thread of each block calls it when the block has finished. It returns true in the last block, to which
/// the stores of all blocks are then visible. The counter returns to 0.
__device__ bool is_last_to_arrive(unsigned* arrivals) {
  if (gridDim.x == 1) return true;
  __threadfence();
  if (atomicInc(arrivals, gridDim.x - 1) != gridDim.x - 1) return false;
  __threadfence();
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

/// A stage is skipped after one that has failed. The status word would say so too, but it is in host memory,
/// where the blocks' reads take turns.
__device__ bool run_stage(const CollectiveCall& call) {
  const impl::Participant<impl::AnyType, impl::Block> self{
      {*call.team, call.collective}, block, *call.context, blockIdx.x, gridDim.x};
  if (call.stage == CollectiveCall::whole) return self.run() == impl::Met::agreed;
  if (call.stage == CollectiveCall::open) return self.open() == impl::Met::agreed;
  if (!impl::on_leader(block, [&] { return impl::load_relaxed(&call.context->producer->failed) == 0; }))
    return false;
  return call.stage == CollectiveCall::work ? self.work(call.phase) : self.close() == impl::Met::agreed;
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
  if (threadIdx.x == 0 && is_last_to_arrive(call.arrivals)) thread.signal(call.signal.word, call.signal);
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

extern "C" __global__ void __launch_bounds__(kBlockThreads, 2)
    stream_collective(const __grid_constant__ CollectiveCall call) {
  hold_unless(run_stage(call), *call.context);
}

extern "C" __global__ void __launch_bounds__(MeetingCall::kMostThreads, 2)
    stream_meeting(const __grid_constant__ MeetingCall call) {
  hold_unless(SmallMeeting(call).run(), call.context);
}

extern "C" __global__ void __launch_bounds__(FoldCall::kThreads, 1536 / FoldCall::kThreads)
    stream_fold(const __grid_constant__ FoldCall call) {
  impl::with_element_type(call.type, [&](auto element) { fold_row<decltype(element)>(call); });
}
