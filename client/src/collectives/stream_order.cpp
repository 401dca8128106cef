#include "client/src/collectives/stream_order.hpp"

#include <algorithm>

#include "client/src/rma/mapped_rows.hpp"

namespace farheap::client {
namespace {

/// Stands for a kernel where the host works out what that kernel may do.
struct KernelCaller {
  static constexpr bool kOnGpu = true;
};

/// They are few enough to leave most of the GPU to the program while they wait for the daemon.
unsigned blocks_for(std::uint64_t bytes) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(bytes / (128 * kKiB), 1, 32));
}

}  // namespace

void StreamOrder::control(ControlCall call) const {
  call.context = gpu_.kernel_context().address;
  // A value may be a flag that follows a quiet, as in `plan_direct`.
  gpu_.launch(call, {.blocks = 1, .threads = 1, .overlaps = call.kind != ControlCall::put_value}, stream_);
}

/// Returns nothing unless the remote side is in a GPU heap that is mapped.
std::optional<CopyLaunch<CopyCall>> StreamOrder::plan_direct(const farheap_strided& rows, bool puts) const {
  const std::optional<MappedRows> mapped = map_rows(job_.state.context(), rows, puts);
  if (!mapped || mapped->heap != impl::Region::gpu_heap) return std::nullopt;
  // It matters only for a long copy, and may take calls of the driver to find out.
  const bool is_long = rows.count * rows.first.bytes > kMiB;
  CopyLaunch<CopyCall> launch =
      plan_copy(mapped->rows, is_long && mapped->is_within_gpu(job_.state.context(), gpu_));
  // A word may be a flag that follows a quiet, which may have launched nothing. Only a launch without overlap
  // is known to come after the earlier kernels' stores for other GPUs too.
  if (puts && rows.first.bytes <= sizeof(std::uint64_t)) launch.shape.overlaps = false;
  return launch;
}

bool StreamOrder::try_direct(const farheap_strided& rows, bool puts) const {
  const auto launch = plan_direct(rows, puts);
  if (launch) gpu_.launch(launch->call, launch->shape, stream_);
  return launch.has_value();
}

/// Queues a put and its signal, if neither needs the ring.
bool StreamOrder::try_direct_put(const impl::Copy& copy, const impl::Atomic& signal) const {
  const impl::JobContext& context = job_.state.context();
  const impl::Address word = impl::locate_word(context, signal);
  if (word.region == impl::Region::gpu_heap && signal.op != impl::Operator::count)
    job_.atomics_requests.ask(copy.rank);
  impl::Atomic direct_signal = signal;
  direct_signal.word = impl::native_word<KernelCaller>(context, word, signal.op, copy.rank);
  if (direct_signal.word == nullptr) return false;

  if (copy.bytes > 0) {
    auto launch = plan_direct(as_row(copy), true);
    if (!launch) return false;
    auto& [call, shape] = *launch;
    if (shape.blocks > 1) call.arrivals = gpu_.arrival_counter(stream_);
    const bool can_signal = shape.blocks == 1 || call.arrivals != nullptr;
    if (can_signal) call.signal = direct_signal;
    gpu_.launch(call, shape, stream_);
    if (can_signal) return true;
  }
  gpu_.launch(CopyCall{.signal = direct_signal}, {.blocks = 1, .threads = 1, .overlaps = true}, stream_);
  return true;
}

void StreamOrder::put(const impl::Copy& copy, const impl::Atomic& signal) const {
  const bool signals = signal.op != impl::Operator::none;
  job_.checks.check_copy(copy, copy.to, "the destination");
  if (signals) job_.checks.check_atomic(signal, copy.rank);
  if (copy.bytes > 0) job_.checks.check_reachable(copy.from, "the source");
  if (signals ? try_direct_put(copy, signal) : try_direct(as_row(copy), true)) return;
  const unsigned blocks = blocks_for(copy.bytes);
  gpu_.launch(TransferCall{gpu_.kernel_context().address, copy, true, blocks == 1 ? signal : impl::Atomic{}},
              {blocks, kBlockThreads}, stream_);
  if (blocks > 1 && signals)
    control({.kind = ControlCall::fence_and_signal, .atomic = signal, .rank = copy.rank});
}

void StreamOrder::get(const impl::Copy& copy) const {
  job_.checks.check_copy(copy, copy.from, "the source");
  if (copy.bytes > 0) job_.checks.check_reachable(copy.to, "the destination");
  if (try_direct(as_row(copy), false)) return;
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
  job_.checks.check_rows(rows, puts);
  if (rows.count == 0 || rows.first.bytes == 0) return;
  for (const farheap_transfer& end : {rows.first, impl::row_of(rows, rows.count - 1)})
    job_.checks.check_reachable(puts ? end.from : end.to, puts ? "the source" : "the destination");
  if (try_direct(rows, puts)) return;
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
    if (array != nullptr) job_.checks.check_reachable(array, "an array of the watch");
  }
  control({.kind = ControlCall::wait_words, .watch = watch});
}

/// Whether kernels reach the GPU memory of every rank without the ring. Once that is true, it stays true.
bool StreamOrder::is_job_direct() const {
  const impl::JobContext& context = job_.state.context();
  return std::all_of(context.peers, context.peers + context.size, [](const impl::Peer& peer) {
    return peer.heaps[1] != nullptr && peer.native_atomics == impl::NativeAtomics::possible;
  });
}

/// With a synchronous ring, a kernel's operations have taken effect when the kernel ends.
void StreamOrder::quiet() const {
  if (impl::load_relaxed(gpu_.is_synchronous()) != 0) return;
  control({.kind = ControlCall::quiet, .is_synchronous = is_job_direct() ? gpu_.is_synchronous() : nullptr});
}

}  // namespace farheap::client
