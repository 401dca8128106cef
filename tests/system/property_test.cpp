// Random scripts through real daemons, against the model in script.cpp. FARHEAP_TEST_SEEDS=N runs more of
// them.
#include <algorithm>

#include "tests/harness/fabric.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/system/script.hpp"

namespace farheap::testing {
namespace {

void transfer_rows(const Job& job, const Step& step, const Strided& rows) {
  std::vector<Transfer> batch;
  for (std::ptrdiff_t row = 0; row < static_cast<std::ptrdiff_t>(rows.count); ++row) {
    batch.push_back(farheap::transfer(static_cast<Byte*>(rows.first.to) + row * rows.to_stride,
                                      static_cast<const Byte*>(rows.first.from) + row * rows.from_stride,
                                      rows.first.bytes, step.target));
  }
  if (step.kind == Step::Kind::put)
    step.batched ? job.put_nbi(batch.data(), batch.size()) : job.put_nbi(rows);
  if (step.kind == Step::Kind::get)
    step.batched ? job.get_nbi(batch.data(), batch.size()) : job.get_nbi(rows);
}

void transfer_registered(const Job& job, const Remote& remote, const Step& step, Byte* local) {
  const bool puts = step.kind == Step::Kind::put;
  if (step.blocking)
    return puts ? job.put(remote, step.remote_offset, local, step.bytes)
                : job.get(local, remote, step.remote_offset, step.bytes);
  puts ? job.put_nbi(remote, step.remote_offset, local, step.bytes)
       : job.get_nbi(local, remote, step.remote_offset, step.bytes);
}

void apply(const Job& job, const Stage& stage, const Step& step) {
  const farheap_update update =
      update_of<std::uint64_t>(step, stage.spaces[step.remote] + step.remote_offset);
  Byte* old = step.bytes > 0 ? stage.spaces[step.local] + step.local_offset : nullptr;
  EXPECT_EQ((step.blocking ? farheap_apply : farheap_apply_nbi)(job.handle(), &update, old, step.target),
            FARHEAP_OK)
      << farheap_last_error();
}

void transfer(const Job& job, const Stage& stage, const Step& step, Byte* local) {
  Byte* remote = stage.spaces[step.remote] + step.remote_offset;
  const bool puts = step.kind == Step::Kind::put;
  if (step.remote >= host_plain)
    return transfer_registered(job, stage.registered[step.target][step.remote - host_plain], step, local);
  if (step.rows > 0)
    return transfer_rows(job, step, puts ? step.as_rows(remote, local) : step.as_rows(local, remote));
  const DeviceCounter counter = stage.counters[step.counters][step.counter];
  if (step.blocking) {
    if (step.signals) return job.put_signal(remote, local, step.bytes, counter, step.target, step.amount);
    return puts ? job.put(remote, local, step.bytes, step.target)
                : job.get(local, remote, step.bytes, step.target);
  }
  step.signals ? job.put_signal_nbi(remote, local, step.bytes, counter, step.target, step.amount)
  : puts       ? job.put_nbi(remote, local, step.bytes, step.target)
               : job.get_nbi(local, remote, step.bytes, step.target);
}

void perform(const Job& job, const Stage& stage, const Step& step) {
  if (step.kind == Step::Kind::fence) return job.fence();
  if (step.kind == Step::Kind::quiet) return job.quiet();
  if (step.kind == Step::Kind::apply) return apply(job, stage, step);
  if (step.kind == Step::Kind::watch) {
    const auto* flag = reinterpret_cast<const std::uint64_t*>(stage.spaces[step.remote] + step.remote_offset);
    EXPECT_EQ(job.wait(until(flag, Compare::equal, step.update.operand)), 1);
    return;
  }
  if (step.kind == Step::Kind::wait) {
    const DeviceCounter counter = stage.counters[step.counters][step.counter];
    job.wait(counter, step.amount);
    EXPECT_EQ(job.read(counter), step.amount);
    return;
  }
  Byte* local = stage.spaces[step.local] + step.local_offset;
  std::array<Byte, Step::kMaxBounceBytes> stack{};
  if (step.bounces) std::copy_n(local, step.bytes, stack.data());
  transfer(job, stage, step, step.bounces ? stack.data() : local);
  if (step.bounces) std::copy_n(stack.data(), step.bytes, local);
  if (step.scribbles) std::fill_n(local, step.bytes, Step::kScribble);
}

void perform(Job& job, const Script::Rank& part) {
  Stage stage{};
  std::array<Array<Byte>, 2> heaps;
  std::array<Counter, 2> counters;
  std::array<std::shared_ptr<Byte>, 2> plain;
  std::array<Registration, 2> registrations;
  const auto handles = job.allocate<Remote>(2, Memory::host);
  for (const Space heap : {host_heap, gpu_heap}) {
    if (part.before.at(heap).empty()) continue;
    const Memory memory = heap == gpu_heap ? Memory::gpu : Memory::host;
    heaps.at(heap) = job.allocate<Byte>(part.before.at(heap).size(), memory);
    plain.at(heap) = allocate_shareably(part.before.at(host_plain + heap).size(), memory);
    stage.counters[heap] = counters.at(heap) = job.counter(memory, Script::kCounters);
    stage.spaces[heap] = heaps.at(heap).data();
    stage.spaces[host_plain + heap] = plain.at(heap).get();
    registrations.at(heap) =
        job.register_memory(plain.at(heap).get(), part.before.at(host_plain + heap).size());
    handles[heap] = registrations.at(heap).remote();
  }
  job.world().run(all_gather(stage.registered[0], handles.data(), 2));
  for (int space = 0; space < kSpaces; ++space) write_plainly(stage.spaces[space], part.before.at(space));
  job.barrier();

  for (const Phase& phase : part.phases) {
    if constexpr (kHasKernels) {
      if (phase.in_kernel) perform_in_kernel(job, stage, phase.steps);
    }
    if (phase.in_kernel) continue;
    for (const Step& step : phase.steps) perform(job, stage, step);
    job.barrier();
  }
  for (int space = 0; space < kSpaces; ++space)
    expect_bytes(stage.spaces[space], part.after.at(space), cat("space ", space));
}

class Property : public FabricTest {};

TEST_P(Property, RandomScriptsMatchTheModel) {
  if (memory() == Memory::gpu && !kHasKernels) GTEST_SKIP() << "built without the CUDA Toolkit";
  constexpr std::array<std::pair<int, int>, 5> kShapes{
      {{2, 2}, {3, 3}, {6, 3}, {1, 1}, {3, 2}}};  // ranks and nodes
  const std::uint64_t seeds = seed_count(10);
  for (std::uint64_t first = 1; first <= seeds && !HasFailure(); first += 2) {
    const auto [ranks, nodes] = kShapes.at(first / 2 % kShapes.size());
    run({ranks, nodes}, first, [](Job& job, std::uint64_t first_of_two) {
      const bool with_gpu = memory() == Memory::gpu;
      for (const std::uint64_t seed : {first_of_two, first_of_two + 1}) {
        SCOPED_TRACE(cat("seed ", seed));
        perform(job, write_script(seed, job.size(), with_gpu, with_gpu).ranks.at(job.rank()));
      }
    });
  }
}

ON_FABRICS(Property, Label::kernels, every_fabric_and_mix());

}  // namespace
}  // namespace farheap::testing
