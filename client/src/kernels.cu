// The library's own kernels: the stream forms of the operations, and the host's atomics on GPU memory.
#include "client/src/kernel_calls.hpp"
#include "farheap/device.cuh"

using namespace farheap;
using namespace farheap::client;

extern "C" __global__ void __launch_bounds__(kBlockThreads) stream_transfer(TransferCall call) {
  const impl::Span share = impl::Span{0, call.copy.bytes}.part(blockIdx.x, gridDim.x);
  const impl::Copy copy{static_cast<char*>(call.copy.to) + share.start,
                        static_cast<const char*>(call.copy.from) + share.start, share.bytes, call.copy.rank,
                        true};
  call.puts ? impl::put(block, *call.table, copy, call.signal) : impl::get(block, *call.table, copy);
}

extern "C" __global__ void stream_control(ControlCall call) {
  const impl::Table& table = *call.table;
  auto* counter = static_cast<farheap_counter*>(call.atomic.word);
  switch (call.verb) {
    case ControlCall::fence_and_signal:
      if (impl::fence(thread, table))
        impl::put(thread, table, {nullptr, nullptr, 0, call.rank, false}, call.atomic);
      break;
    case ControlCall::quiet:
      impl::quiet(thread, table);
      break;
    case ControlCall::wait:
      impl::wait(thread, table, counter, call.atomic.operand, FARHEAP_FOREVER);
      break;
    case ControlCall::take:
      impl::take(thread, table, counter, call.atomic.operand);
      break;
    case ControlCall::wait_words:
      impl::wait_words(thread, table, call.watch, FARHEAP_FOREVER);
      break;
    case ControlCall::apply_mapped:
      *call.old = thread.apply(call.atomic.word, impl::Region::gpu_heap, call.atomic);
      break;
  }
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) stream_collective(CollectiveCall call) {
  const impl::Participant<impl::AnyType, impl::Block> self{
      {*call.team, call.collective}, block, *call.table, blockIdx.x, gridDim.x};
  const bool continues = call.stage == CollectiveCall::work || call.stage == CollectiveCall::close;
  if (continues && !impl::led(block, [&] { return !impl::has_failed(*call.table); })) return;
  if (call.stage == CollectiveCall::whole) self.run();
  if (call.stage == CollectiveCall::open) self.open();
  if (call.stage == CollectiveCall::work) self.work(call.phase);
  if (call.stage == CollectiveCall::close) self.close();
}
