// Performs a script's steps in a kernel.
#include "farheap/device.cuh"
#include "tests/harness/kernels.cuh"
#include "tests/system/script.hpp"

namespace farheap::testing {
namespace {

template <class Group>
__device__ bool transfer(Device fabric, Group group, const Stage& stage, const Step& step, Byte* local) {
  Byte* remote = stage.spaces[step.remote] + step.remote_offset;
  const bool puts = step.kind == Step::Kind::put;
  if (step.remote >= host_plain) {
    const Remote& memory = stage.registered[step.target][step.remote - host_plain];
    if (step.blocking)
      return puts ? fabric.put(group, memory, step.remote_offset, local, step.bytes)
                  : fabric.get(group, local, memory, step.remote_offset, step.bytes);
    return puts ? fabric.put_nbi(group, memory, step.remote_offset, local, step.bytes)
                : fabric.get_nbi(group, local, memory, step.remote_offset, step.bytes);
  }
  if (step.rows > 0) {
    const Strided rows = puts ? step.as_rows(remote, local) : step.as_rows(local, remote);
    if (!step.batched) return puts ? fabric.put_nbi(group, rows) : fabric.get_nbi(group, rows);
    Transfer batch[Step::kMostRows];
    for (std::size_t row = 0; row < step.rows; ++row) batch[row] = impl::row_of(rows, row);
    return puts ? fabric.put_nbi(group, batch, step.rows) : fabric.get_nbi(group, batch, step.rows);
  }
  if (step.kind == Step::Kind::get) {
    return step.blocking ? fabric.get(group, local, remote, step.bytes, step.target)
                         : fabric.get_nbi(group, local, remote, step.bytes, step.target);
  }
  if (!step.signals) {
    return step.blocking ? fabric.put(group, remote, local, step.bytes, step.target)
                         : fabric.put_nbi(group, remote, local, step.bytes, step.target);
  }
  const DeviceCounter counter = stage.counters[step.counters][step.counter];
  return step.blocking
             ? fabric.put_signal(group, remote, local, step.bytes, counter, step.target, step.amount)
             : fabric.put_signal_nbi(group, remote, local, step.bytes, counter, step.target, step.amount);
}

template <class Word>
__device__ bool apply(Device fabric, const Stage& stage, const Step& step) {
  const Update<Word> update = update_of<Word>(step, stage.spaces[step.remote] + step.remote_offset);
  auto* old = reinterpret_cast<Word*>(stage.spaces[step.local] + step.local_offset);
  if (step.bytes == 0) return fabric.apply(update, step.target);
  if (!step.blocking) return fabric.fetch_nbi(old, update, step.target);
  *old = fabric.fetch(update, step.target);
  return true;
}

template <class Group>
__device__ bool perform(Device fabric, Group group, const Stage& stage, const Step& step, Byte* bounce) {
  if (step.kind == Step::Kind::wait)
    return fabric.wait(group, stage.counters[step.counters][step.counter], step.amount);
  if (step.kind == Step::Kind::watch) {
    const auto* flag = reinterpret_cast<const std::uint64_t*>(stage.spaces[step.remote] + step.remote_offset);
    return fabric.wait(group, until(flag, Compare::equal, step.update.operand));
  }
  if (step.kind == Step::Kind::apply) {
    return group.lane() != 0 ||
           (impl::size_of(step.update.type) == 4 ? apply<std::uint32_t>(fabric, stage, step)
                                                 : apply<std::uint64_t>(fabric, stage, step));
  }
  if (step.kind == Step::Kind::fence) return fabric.fence(group);
  if (step.kind == Step::Kind::quiet) return fabric.quiet(group);

  const auto for_each_byte = [&](auto action) {
    for (std::size_t i = group.lane(); i < step.bytes; i += group.lanes()) action(i);
  };
  Byte* local = stage.spaces[step.local] + step.local_offset;
  bounce += step.local_offset % 16;
  if (step.bounces) for_each_byte([&](std::size_t i) { bounce[i] = local[i]; });
  const bool done = transfer(fabric, group, stage, step, step.bounces ? bounce : local);
  if (step.bounces) for_each_byte([&](std::size_t i) { local[i] = bounce[i]; });
  if (step.scribbles) for_each_byte([&](std::size_t i) { local[i] = Step::kScribble; });
  return done;
}

__global__ void perform_steps(Device fabric, Stage stage, const Step* steps, std::size_t count) {
  alignas(16) __shared__ Byte shared[Step::kMaxBounceBytes + 16];
  alignas(16) Byte stack[Step::kMaxBounceBytes + 16];
  for (std::size_t i = 0; i < count; ++i) {
    const Step step = steps[i];
    bool done = true;
    if (step.group == Step::Group::block) done = perform(fabric, block, stage, step, shared);
    if (step.group == Step::Group::warp && threadIdx.y == i % blockDim.y)
      done = perform(fabric, warp, stage, step, shared);
    if (step.group == Step::Group::thread && block.lane() == i % block.lanes())
      done = perform(fabric, thread, stage, step, stack);
    if (!__syncthreads_and(done)) return;
  }
  fabric.barrier(block);
}

}  // namespace

void perform_in_kernel(const Job& job, const Stage& stage, const std::vector<Step>& steps) {
  const auto on_gpu = upload(steps);
  perform_steps<<<1, dim3(32, 5)>>>(job.device(), stage, on_gpu.get(), steps.size());
  finish_kernels();
  job.check();
}

}  // namespace farheap::testing
