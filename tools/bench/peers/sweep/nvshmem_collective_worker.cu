// The sweep's worker for NVSHMEM's collectives. This one source is built against NVSHMEM and against farheap.
#include <cuda_bf16.h>

#include <type_traits>

#include "../gpu_work.cuh"
#include "../nvshmem_group.cuh"
#include "collective.hpp"
#include "worker.hpp"

namespace peers {
namespace {

constexpr std::size_t kMargin = 256;  // the bytes after a result, in which an overrun shows

/// The arguments of a call. `count` is the elements of one block.
template <class Value>
struct Call {
  Value* to;
  const Value* from;
  std::size_t count;
  int root;
};

/// Calls the form of the collective `name` for `kScope`.
#define PEERS_CALL(name, ...)                                                                       \
  do {                                                                                              \
    if constexpr (kScope == Scope::thread) return nvshmem_##name(__VA_ARGS__);                      \
    if constexpr (kScope == Scope::warp) return nvshmemx_##name##_warp(__VA_ARGS__);                \
    if constexpr (kScope == Scope::block) return nvshmemx_##name##_block(__VA_ARGS__);              \
    if constexpr (kScope == Scope::stream) return nvshmemx_##name##_on_stream(__VA_ARGS__, stream); \
  } while (false)

#define PEERS_CALL_SUM(name, ...)                                                                     \
  do {                                                                                                \
    if constexpr (std::is_same_v<Value, float>) PEERS_CALL(float_sum_##name, __VA_ARGS__);            \
    if constexpr (std::is_same_v<Value, __nv_bfloat16>) PEERS_CALL(bfloat16_sum_##name, __VA_ARGS__); \
    if constexpr (std::is_same_v<Value, std::int32_t>) PEERS_CALL(int32_sum_##name, __VA_ARGS__);     \
  } while (false)

/// Makes one call, and returns its status. Only the host may call it with `Scope::stream`, and only a kernel
/// with another scope.
#pragma nv_exec_check_disable
template <Exchange kOperation, Scope kScope, class Value>
__host__ __device__ int make_call(const Call<Value>& call, [[maybe_unused]] cudaStream_t stream = nullptr) {
  constexpr nvshmem_team_t kTeam = NVSHMEM_TEAM_WORLD;
  [[maybe_unused]] const auto [to, from, count, root] = call;
  if constexpr (kOperation == Exchange::barrier) PEERS_CALL(barrier, kTeam);
  if constexpr (kOperation == Exchange::broadcast) PEERS_CALL(float_broadcast, kTeam, to, from, count, root);
  if constexpr (kOperation == Exchange::all_gather) PEERS_CALL(float_fcollect, kTeam, to, from, count);
  if constexpr (kOperation == Exchange::all_to_all) PEERS_CALL(float_alltoall, kTeam, to, from, count);
  if constexpr (kOperation == Exchange::reduce_scatter) PEERS_CALL_SUM(reducescatter, kTeam, to, from, count);
  if constexpr (kOperation == Exchange::all_reduce) PEERS_CALL_SUM(reduce, kTeam, to, from, count);
}

__device__ std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
  return now;
}

/// One group of threads makes all the calls. The clock starts once every rank's kernel runs.
template <Exchange kOperation, Scope kScope, class Value>
__global__ void time_in_kernel(Call<Value> call, unsigned calls, double* seconds) {
  make_call<Exchange::barrier, kScope>(Call<float>{});
  const std::uint64_t start = nanoseconds();
  for (unsigned made = 0; made < calls; ++made) make_call<kOperation, kScope>(call);
  if (threadIdx.x == 0) *seconds = static_cast<double>(nanoseconds() - start) / 1e9;
}

/// Whole numbers from 1 to 31, so that a sum over 8 ranks is exact in every type and in any order.
__device__ int summand(int rank, std::size_t index, unsigned seed) {
  const std::uint64_t mixed = ((index * 64 + rank) * 2 + seed + 1) * kStride;
  return 1 + static_cast<int>(((mixed ^ mixed >> 29U) * kStride >> 40U) % 31);
}

template <class Type>
struct Source {
  using Value = Type;
  int rank;
  unsigned seed;
  __device__ Value operator()(std::size_t index) const {
    return static_cast<Value>(static_cast<float>(summand(rank, index, seed)));
  }
};

/// What a rank's target holds after a call on the sources of `seed`. The margin is zero.
template <class Type>
struct Result {
  using Value = Type;
  Collective shape;
  std::size_t block;   // in elements
  std::size_t length;  // in elements, without the margin
  int rank;
  int ranks;
  unsigned seed;

  __device__ Value operator()(std::size_t index) const {
    return static_cast<Value>(static_cast<float>(index < length ? number(index) : 0));
  }
  __device__ int number(std::size_t index) const {
    const int sender = static_cast<int>(index / block);
    if (shape.operation == Exchange::broadcast) return summand(shape.root, index, seed);
    if (shape.operation == Exchange::all_gather) return summand(sender, index % block, seed);
    if (shape.operation == Exchange::all_to_all) return summand(sender, rank * block + index % block, seed);
    const std::size_t start = shape.operation == Exchange::reduce_scatter ? rank * block : 0;
    int sum = 0;
    for (int each = 0; each < ranks; ++each) sum += summand(each, start + index, seed);
    return sum;
  }
};

class CollectiveWorker {
 public:
  CollectiveWorker(const Trial& trial, const Group& group, std::size_t extent)
      : trial_(trial), group_(group), gpu_(group) {
    join_nvshmem(group);
    source_ = nvshmem_malloc(extent + kMargin);
    target_ = nvshmem_malloc(extent + kMargin);
    require(source_ != nullptr && target_ != nullptr, "allocate");
    seconds_ = allocate_plainly<double>(1);
  }
  CollectiveWorker(const CollectiveWorker&) = delete;
  CollectiveWorker& operator=(const CollectiveWorker&) = delete;
  ~CollectiveWorker() {
    nvshmem_free(target_);
    nvshmem_free(source_);
    nvshmem_finalize();
  }

  /// Returns the seconds of one call, once this rank has checked its data.
  double measure(const Collective& shape) const {
    if (shape.operation == Exchange::reduce_scatter) return measure_sum<Exchange::reduce_scatter>(shape);
    if (shape.operation == Exchange::all_reduce) return measure_sum<Exchange::all_reduce>(shape);
    require(shape.element == Element::float32, "move elements other than float32");
    if (shape.operation == Exchange::broadcast) return measure_as<Exchange::broadcast, float>(shape);
    if (shape.operation == Exchange::all_gather) return measure_as<Exchange::all_gather, float>(shape);
    if (shape.operation == Exchange::all_to_all) return measure_as<Exchange::all_to_all, float>(shape);
    return measure_as<Exchange::barrier, float>(shape);
  }

 private:
  template <Exchange kOperation>
  double measure_sum(const Collective& shape) const {
    if (shape.element == Element::bfloat16) return measure_as<kOperation, __nv_bfloat16>(shape);
    if (shape.element == Element::int32) return measure_as<kOperation, std::int32_t>(shape);
    return measure_as<kOperation, float>(shape);
  }

  /// The call that is checked has other data than the timed calls, so nothing left by them can pass.
  template <Exchange kOperation, class Value>
  double measure_as(const Collective& shape) const {
    const std::size_t block = shape.block_bytes(group_.size()) / sizeof(Value);
    const std::size_t length = shape.target_bytes(group_.size()) / sizeof(Value);
    const Call<Value> call{static_cast<Value*>(target_), static_cast<Value*>(source_), block, shape.root};
    const auto time = [&](unsigned calls) {
      return group_.largest(time_calls<kOperation>(shape.scope, call, calls));
    };
    prepare<Value>(shape, 0);
    const double seconds = seconds_per_call(trial_, time);
    prepare<Value>(shape, 1);
    time(1);
    const Result<Value> result{shape, block, length, group_.rank(), group_.size(), 1};
    gpu_.expect(target_, length + kMargin / sizeof(Value), result,
                "a collective on rank " + std::to_string(group_.rank()));
    return seconds;
  }

  template <class Value>
  void prepare(const Collective& shape, unsigned seed) const {
    check(cudaMemsetAsync(target_, 0, shape.bytes + kMargin, gpu_.stream));
    gpu_.fill(source_, shape.bytes / sizeof(Value), Source<Value>{group_.rank(), seed});
    group_.meet();
  }

  template <Exchange kOperation, class Value>
  double time_calls(Scope scope, const Call<Value>& call, unsigned calls) const {
    const cudaStream_t stream = gpu_.stream;
    if (scope == Scope::stream) {
      nvshmemx_barrier_all_on_stream(stream);
      return gpu_.time([&] {
        for (unsigned made = 0; made < calls; ++made)
          require(make_call<kOperation, Scope::stream>(call, stream) == 0, "queue a collective");
      });
    }
    require(scope != Scope::host, "call a collective from the host");
    if (scope == Scope::thread)
      time_in_kernel<kOperation, Scope::thread><<<1, 1, 0, stream>>>(call, calls, seconds_);
    if (scope == Scope::warp)
      time_in_kernel<kOperation, Scope::warp><<<1, 32, 0, stream>>>(call, calls, seconds_);
    if (scope == Scope::block)
      time_in_kernel<kOperation, Scope::block><<<1, 256, 0, stream>>>(call, calls, seconds_);
    return gpu_.read(seconds_);
  }

  const Trial& trial_;
  const Group& group_;
  Gpu gpu_;
  void* source_ = nullptr;
  void* target_ = nullptr;
  double* seconds_ = nullptr;  // in GPU memory
};

void run_collectives(const Trial& trial) {
  set_time_limit(60);
  const std::vector<Collective> shapes = read_collectives(trial);
  std::size_t extent = 0;
  for (const Collective& shape : shapes) extent = std::max(extent, shape.bytes);
  const Group group(trial);
  const CollectiveWorker worker(trial, group, extent);
  report_shapes(trial, group, shapes, [&](const Collective& shape) { return worker.measure(shape); });
}

}  // namespace
}  // namespace peers

int main(int argc, char** argv) { peers::run_trial(argc, argv, peers::run_collectives); }
