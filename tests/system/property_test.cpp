// Random scripts through real daemons, against the model in script.cpp. FARHEAP_TEST_SEEDS=N runs more of
// them.
#include <algorithm>

#include "common/environment.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/system/script.hpp"

namespace farheap::testing {
namespace {

#ifdef FARHEAP_KERNELS
constexpr bool kHasKernels = true;
#else
constexpr bool kHasKernels = false;
#endif

void transfer(const Job& job, const Stage& stage, const Step& step, Byte* local) {
  Byte* remote = stage.spaces[step.remote] + step.remote_offset;
  if (step.verb == Step::Verb::get) {
    return step.blocking ? job.get(local, remote, step.bytes, step.target)
                         : job.get_nbi(local, remote, step.bytes, step.target);
  }
  if (!step.signals) {
    return step.blocking ? job.put(remote, local, step.bytes, step.target)
                         : job.put_nbi(remote, local, step.bytes, step.target);
  }
  const DeviceCounter counter = stage.counters[step.counters][step.counter];
  return step.blocking ? job.put_signal(remote, local, step.bytes, counter, step.target, step.amount)
                       : job.put_signal_nbi(remote, local, step.bytes, counter, step.target, step.amount);
}

void perform(const Job& job, const Stage& stage, const Step& step) {
  if (step.verb == Step::Verb::fence) return job.fence();
  if (step.verb == Step::Verb::quiet) return job.quiet();
  if (step.verb == Step::Verb::wait) {
    const DeviceCounter counter = stage.counters[step.counters][step.counter];
    job.wait(counter, step.amount);
    EXPECT_EQ(job.read(counter), step.amount);
    return;
  }
  Byte* local = stage.spaces[step.local] + step.local_offset;
  std::array<Byte, Step::kLongestDetour> stack{};
  if (step.detours) std::copy_n(local, step.bytes, stack.data());
  transfer(job, stage, step, step.detours ? stack.data() : local);
  if (step.detours) std::copy_n(stack.data(), step.bytes, local);
  if (step.scribbles) std::fill_n(local, step.bytes, Step::kScribble);
}

void perform(Job& job, const Script::Rank& part) {
  Stage stage{};
  std::array<Array<Byte>, 2> heaps;
  std::array<Counter, 2> counters;
  std::array<std::shared_ptr<Byte>, 2> plain;
  for (const Space heap : {host_heap, gpu_heap}) {
    if (part.before.at(heap).empty()) continue;
    const Memory memory = heap == gpu_heap ? Memory::gpu : Memory::host;
    heaps.at(heap) = job.allocate<Byte>(part.before.at(heap).size(), memory);
    plain.at(heap) = allocate_plainly(part.before.at(host_plain + heap).size(), memory);
    stage.counters[heap] = counters.at(heap) = job.counter(memory, Script::kCounters);
    stage.spaces[heap] = heaps.at(heap).data();
    stage.spaces[host_plain + heap] = plain.at(heap).get();
  }
  for (int space = 0; space < kSpaces; ++space) write_plainly(stage.spaces[space], part.before.at(space));
  job.barrier();

  for (const Turn& turn : part.turns) {
    if constexpr (kHasKernels) {
      if (turn.in_kernel) perform_in_kernel(job, stage, turn.steps);
    }
    if (turn.in_kernel) continue;
    for (const Step& step : turn.steps) perform(job, stage, step);
    job.barrier();
  }
  for (int space = 0; space < kSpaces; ++space)
    expect_bytes(stage.spaces[space], part.after.at(space), cat("space ", space));
}

class Property : public FabricTest {};

TEST_P(Property, RandomScriptsMatchTheModel) {
  const bool with_gpu = memory() == Memory::gpu;
  const std::uint64_t seeds = parse_count(variable("FARHEAP_TEST_SEEDS").value_or("6"), 1, 1'000'000);
  for (std::uint64_t first = 1; first <= seeds && !HasFailure(); first += 3) {
    const int ranks = first % 2 == 0 ? 3 : 4;
    std::vector<Script> scripts;
    for (std::uint64_t seed = first; seed < first + 3; ++seed) {
      scripts.push_back(write_script(seed, ranks, with_gpu, with_gpu && kHasKernels));
    }
    run(ranks, [&](Job& job) {
      for (std::size_t i = 0; i < scripts.size(); ++i) {
        SCOPED_TRACE(cat("seed ", first + i));
        perform(job, scripts[i].ranks.at(job.rank()));
      }
    });
  }
}

ON_EVERY_FABRIC(Property);

}  // namespace
}  // namespace farheap::testing
