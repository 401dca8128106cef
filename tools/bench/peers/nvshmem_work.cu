// The trials in NVSHMEM's interface. This one source is built against NVSHMEM and against farheap.
#include "gpu_work.cuh"
#include "nvshmem_group.cuh"

namespace peers {
namespace {

constexpr std::size_t kHalf = 256 * kMiB;
constexpr int kRepeats = 192;
constexpr unsigned kWords = 16;
constexpr unsigned kPitch = 512;  // in words
static_assert(kRepeats % kWords == 0);
constexpr std::size_t kWordBytes = kWords * kPitch * sizeof(std::uint64_t);

struct Bench {
  const Trial& trial;
  const Pair& pair;
  const Gpu& gpu;
  char* to;  // these two have `kHalf` bytes
  char* from;
  std::uint64_t* words;  // `kWordBytes`

  void clear_words() const {
    check(cudaMemsetAsync(words, 0, kWordBytes, gpu.stream));
    gpu.finish();
    pair.meet();
  }
};

__global__ void __launch_bounds__(1024)
    move_by_blocks(char* to, const char* from, std::size_t share, bool puts) {
  const std::size_t offset = blockIdx.x * share;
  if (puts) {
    nvshmemx_putmem_block(to + offset, from + offset, share, 1);
  } else {
    nvshmemx_getmem_block(to + offset, from + offset, share, 1);
  }
}

void measure_blocks(const Bench& bench, bool puts, int blocks, int threads, int skew = 0) {
  const Pair& pair = bench.pair;
  const Gpu& gpu = bench.gpu;
  const std::size_t share = kHalf / blocks - (skew != 0 ? 4096 : 0);
  const std::size_t bytes = share * blocks;
  const std::string name = (puts ? "put " : "get ") + std::to_string(blocks) + "x" + std::to_string(threads) +
                           (skew != 0 ? " skewed" : "");
  gpu.fill(bench.from + skew, bytes, Pattern{pair.rank() + 1U});
  gpu.fill(bench.to, bytes, Pattern{0});
  pair.meet();
  const auto launch = [&] {
    move_by_blocks<<<blocks, threads, 0, gpu.stream>>>(bench.to, bench.from + skew, share, puts);
  };
  const double seconds = pair.leads() ? bench.trial.median([&] { return gpu.time(launch); }) : 0;
  pair.meet();
  if (pair.leads() != puts) gpu.expect(bench.to, bytes, Pattern{pair.other() + 1U}, name);
  pair.meet();
  if (pair.leads()) report_bandwidth(name, bytes, seconds);
}

double time_copy(const Bench& bench, std::size_t bytes) {
  const Gpu& gpu = bench.gpu;
  gpu.fill(bench.from, bytes, Pattern{7});
  const double seconds = bench.trial.median([&] {
    return gpu.time(
        [&] { check(cudaMemcpyAsync(bench.to, bench.from, bytes, cudaMemcpyDeviceToDevice, gpu.stream)); });
  });
  gpu.expect(bench.to, bytes, Pattern{7}, "cudaMemcpy");
  return seconds;
}

void measure_bandwidths(const Bench& bench) {
  for (const bool puts : {true, false}) {
    measure_blocks(bench, puts, 16, 1024);
    measure_blocks(bench, puts, 16, 128);
  }
  measure_blocks(bench, true, 128, 1024, 1);
  measure_blocks(bench, true, 4096, 512);
  if (!bench.pair.leads()) return;
  report_bandwidth("cudaMemcpy", kHalf, time_copy(bench, kHalf));
  report_time("cudaMemcpy 64 MiB", time_copy(bench, kLong));
}

// Each of these three kernels makes `kRepeats` operations, each of which takes a word of the other rank one
// further. They take `kWords` words in turn, since the time depends on which part of the cache holds one.

struct Step {
  std::uint64_t* word;
  std::uint64_t value;  // that it gets

  __device__ Step(std::uint64_t* words, unsigned step)
      : word(words + step % kWords * kPitch), value(step / kWords + 1) {}
};

__global__ void put_and_quiet(std::uint64_t* words, unsigned done) {
  for (unsigned i = done; i < done + kRepeats; ++i) {
    const Step step(words, i);
    nvshmem_uint64_p(step.word, step.value, 1);
    nvshmem_quiet();
  }
}

__global__ void fetch_and_add(std::uint64_t* words, unsigned done) {
  for (unsigned i = done; i < done + kRepeats; ++i) {
    const Step step(words, i);
    if (nvshmem_uint64_atomic_fetch_add(step.word, 1, 1) + 1 != step.value)
      return;  // which leaves words short
  }
}

__global__ void rally(std::uint64_t* words, unsigned done) {
  const int rank = nvshmem_my_pe();
  for (unsigned i = done; i < done + kRepeats; ++i) {
    const Step step(words, i);
    if (rank == 0) nvshmemx_signal_op(step.word, step.value, NVSHMEM_SIGNAL_SET, 1);
    nvshmem_signal_wait_until(step.word, NVSHMEM_CMP_EQ, step.value);
    if (rank == 1) nvshmemx_signal_op(step.word, step.value, NVSHMEM_SIGNAL_SET, 0);
  }
}

void measure_word(const Bench& bench, const char* name, void (*kernel)(std::uint64_t*, unsigned)) {
  const Pair& pair = bench.pair;
  const Gpu& gpu = bench.gpu;
  bench.clear_words();
  unsigned done = 0;
  const double seconds = pair.median([&] {
    done += kRepeats;
    if (!pair.leads() && kernel != rally) return 0.0;
    return gpu.time([&] { kernel<<<1, 1, 0, gpu.stream>>>(bench.words, done - kRepeats); });
  });
  for (unsigned i = 0; i < kWords && !pair.leads(); ++i)
    require(gpu.read(bench.words + i * kPitch) == done / kWords,
            std::string("find the right words after ") + name);
  pair.meet();
  if (pair.leads()) report_time(name, seconds / kRepeats);
}

void measure_barrier(const Bench& bench) {
  const double seconds = bench.pair.median([&] {
    return bench.gpu.time([&] {
      for (int i = 0; i < kRepeats; ++i) nvshmemx_barrier_all_on_stream(bench.gpu.stream);
    });
  });
  if (bench.pair.leads()) report_time("barrier", seconds / kRepeats);
}

void measure_all_reduce(const Bench& bench, const char* name, std::size_t bytes) {
  const auto all_reduce = [&](float* to, float* from, std::size_t count) {
    require(nvshmemx_float_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, to, from, count, bench.gpu.stream) == 0,
            "reduce");
  };
  const double seconds = time_all_reduce(bench.pair, bench.gpu, bench.to, bench.from, bytes, all_reduce);
  if (bench.pair.leads()) report_time(name, seconds);
}

void measure_send(const Bench& bench) {
  bench.clear_words();
  std::uint64_t sent = 0;
  const double seconds = time_send(bench.pair, bench.gpu, bench.to, bench.from, kLong, [&] {
    if (bench.pair.leads()) {
      nvshmemx_putmem_signal_on_stream(bench.to, bench.from, kLong, bench.words, ++sent, NVSHMEM_SIGNAL_SET,
                                       1, bench.gpu.stream);
    } else {
      nvshmemx_signal_wait_until_on_stream(bench.words, NVSHMEM_CMP_EQ, ++sent, bench.gpu.stream);
    }
  });
  if (bench.pair.leads()) report_bandwidth("send 64 MiB", kLong, seconds);
}

constexpr std::size_t kScattered = 1 << 18;

/// What each word holds once all the puts of a round have landed.
struct Scattered {
  using Value = std::uint64_t;
  std::uint64_t round;
  __device__ Value operator()(std::size_t index) const { return round << 32U | index; }
};

__global__ void scatter(std::uint64_t* words, Scattered data) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < kScattered; i += gridDim.x * blockDim.x) {
    const std::size_t index = i * kStride % kScattered;
    nvshmem_uint64_p(words + index, data(index), 1);
  }
}

void measure_scatter(const Bench& bench) {
  const Gpu& gpu = bench.gpu;
  std::uint64_t round = 0;
  const double seconds = bench.pair.median([&] {
    ++round;
    if (!bench.pair.leads()) return 0.0;
    return gpu.time([&] {
      scatter<<<32, 256, 0, gpu.stream>>>(reinterpret_cast<std::uint64_t*>(bench.to), {round});
      nvshmemx_quiet_on_stream(gpu.stream);
    });
  });
  if (!bench.pair.leads()) gpu.expect(bench.to, kScattered, Scattered{round}, "scattered puts");
  bench.pair.meet();
  if (bench.pair.leads()) report_rate("scattered puts", kScattered, seconds);
}

void run(const Trial& trial) {
  const Pair pair(trial);
  const Gpu gpu(pair);
  pair.meet();
  char* heap = nullptr;
  const double joining = seconds_of([&] {
    join_nvshmem(pair);
    heap = static_cast<char*>(nvshmem_malloc(2 * kHalf));
  });
  auto* words = static_cast<std::uint64_t*>(nvshmem_malloc(kWordBytes));
  require(heap != nullptr && words != nullptr, "allocate");
  const Bench bench{trial, pair, gpu, heap + kHalf, heap, words};

  if (trial.wants("join") && pair.leads()) report_time("join", joining);
  if (trial.wants("bandwidths")) measure_bandwidths(bench);
  if (trial.wants("words")) {
    measure_word(bench, "put and quiet", put_and_quiet);
    measure_word(bench, "fetch-add", fetch_and_add);
  }
  if (trial.wants("rally")) measure_word(bench, "round trip", rally);
  if (trial.wants("collectives")) {
    measure_barrier(bench);
    measure_all_reduce(bench, "all-reduce 8 B", 8);
    measure_all_reduce(bench, "all-reduce 1 KiB", 1024);
  }
  if (trial.wants("long")) {
    measure_all_reduce(bench, "all-reduce 64 MiB", kLong);
    measure_send(bench);
  }
  if (trial.wants("scatter")) measure_scatter(bench);
  pair.meet();
  nvshmem_finalize();
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run(peers::Trial(argc, argv)); }
