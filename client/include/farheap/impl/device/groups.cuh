// The callers in a kernel: a thread, a warp and a block. Each defines how its threads synchronise, copy and
// wait.
#pragma once

#include "farheap/impl/gpu_atomics.cuh"
#include "farheap/impl/rma/copy.cuh"
#include "farheap/impl/rma/operations.hpp"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "farheap needs compute capability 7.0 or later, where threads of a warp can wait for each other"
#endif

namespace farheap::impl {

/// Returns the calling thread's index in its warp.
FARHEAP_INLINE unsigned lane_in_warp() {
  unsigned lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

struct Thread;

/// What the three groups have in common. `Group` is the derived type.
template <class Group>
struct GpuCaller {
  static constexpr bool kOnGpu = true;
  /// Returns the caller for an operation that one of the group's threads makes alone.
  template <class Solo = Thread>
  static FARHEAP_INLINE Solo solo() {
    return {};
  }

  // A kernel reaches all memory in the same way.
  static FARHEAP_INLINE Group with_local(const JobContext&, const void*) { return {}; }
  static FARHEAP_INLINE bool can_touch_buffer(const void*) { return true; }

  /// Decides how long a wait pauses between polls, and how often it checks for a failure.
  class Pacer {
   public:
    static constexpr bool kSleeps = false;
    /// The number of polls that a wait makes before it uses the pacer, whose branches make each poll a fifth
    /// longer.
    static constexpr unsigned kEagerPolls = 32;

    /// Pauses, and returns whether it is time to check the clock and the status.
    FARHEAP_INLINE bool pause() {
      if (polls_ > 256) __nanosleep(200);
      return ++polls_ % 64 == 0;
    }
    /// Whether the job has failed. The status word is in host memory, so a thread seldom reads it, and leaves
    /// a copy in GPU memory for the other threads.
    FARHEAP_INLINE bool sees_failure(const JobContext& context) const {
      if (polls_ % 8192 == 0 && load_relaxed(context.status) != 0)
        store_relaxed(&context.producer->failed, 1);
      return load_relaxed(&context.producer->failed) != 0;
    }
    FARHEAP_INLINE std::uint64_t elapsed_ns() const { return gpu_time() - start_; }

   private:
    std::uint64_t start_ = gpu_time();
    unsigned polls_ = 0;
  };

  /// Copies from the local buffer. The other side is in a heap, or in a staging buffer if `region` is `none`.
  /// Staging uses fewer loads in flight, because the bus limits its speed, and the code around it needs the
  /// registers.
  static FARHEAP_INLINE void copy_out(void* to, Region region, const void* local, std::uint64_t bytes) {
    const Lanes lanes{Group::lane(), Group::lanes()};
    if (region == Region::none) {
      copy_bytes<2>(to, local, bytes, lanes);
    } else {
      copy_bytes<kLoadsInFlight>(to, local, bytes, lanes);
    }
  }
  static FARHEAP_INLINE void copy_in(void* local, const void* from, Region region, std::uint64_t bytes) {
    copy_out(local, region, from, bytes);
  }
  static FARHEAP_INLINE std::uint64_t read_word(const void* local, std::uint64_t bytes) {
    if (bytes == 8 && reinterpret_cast<std::uintptr_t>(local) % 8 == 0)
      return *static_cast<const std::uint64_t*>(local);
    std::uint64_t word = 0;
    for (unsigned i = 0; i < bytes; ++i) word |= bits(static_cast<const unsigned char*>(local)[i], 8 * i);
    return word;
  }

  static FARHEAP_INLINE void write_word(void* local, std::uint64_t value, unsigned width) {
    if (width == 8) *static_cast<std::uint64_t*>(local) = value;
    if (width == 4) *static_cast<std::uint32_t*>(local) = static_cast<std::uint32_t>(value);
  }

  static FARHEAP_INLINE std::uint64_t apply(void* word, const Atomic& atomic) {
    return apply_on_gpu(word, atomic.width, atomic.op, atomic.operand, atomic.expected);
  }
  /// Like `apply`, without the old value.
  static FARHEAP_INLINE void update(void* word, const Atomic& atomic) {
    if (atomic.op != Operator::set) {
      apply(word, atomic);
    } else if (atomic.width == 8) {
      *static_cast<volatile std::uint64_t*>(word) = atomic.operand;
    } else {
      *static_cast<volatile std::uint32_t*>(word) = static_cast<std::uint32_t>(atomic.operand);
    }
  }
  static FARHEAP_INLINE void signal(void* word, const Atomic& atomic) {
    fence_release();
    update(word, atomic);
  }

  /// Up to this size the group stages heap memory itself, which saves the daemon a copy of about 10
  /// microseconds.
  static FARHEAP_INLINE std::uint64_t staging_limit(Region) {
    const std::uint64_t share = 256 * Group::lanes();
    return share < kLongestSmallTransfer ? share : kLongestSmallTransfer;
  }

  /// Each thread makes its own atomic. To share one, lanes would need a shuffle, and in a function that is
  /// not inlined, nvcc's code for it can read from a lane that is elsewhere in the function.
  static FARHEAP_INLINE Ticket take_tickets(Ticket* reserved, std::uint64_t count) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(reserved), count);
  }
  /// Calls `read`, which reads the ring's header, and returns its result. If another thread is doing so, it
  /// returns false.
  template <class Read>
  static FARHEAP_INLINE bool poll_once(ProducerState& producer, Read read) {
    auto* polling = reinterpret_cast<unsigned long long*>(&producer.polling);
    if (load_relaxed(&producer.polling) != 0 || atomicExch(polling, 1) != 0) return false;
    const bool result = read();
    store_relaxed(&producer.polling, 0);
    return result;
  }
  /// Does nothing, because the daemon polls the kernels' ring.
  static FARHEAP_INLINE void notify(const JobContext&) {}
};

/// A single thread as the caller.
struct Thread : GpuCaller<Thread> {
  static FARHEAP_INLINE unsigned lane() { return 0; }
  static FARHEAP_INLINE unsigned lanes() { return 1; }
  static FARHEAP_INLINE void sync() {}
  static FARHEAP_INLINE bool all(bool vote) { return vote; }
  static FARHEAP_INLINE std::uint64_t share(std::uint64_t value) { return value; }
};

/// All threads of a block as the caller.
struct Block : GpuCaller<Block> {
  static FARHEAP_INLINE unsigned lane() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  static FARHEAP_INLINE unsigned lanes() { return blockDim.x * blockDim.y * blockDim.z; }
  static FARHEAP_INLINE void sync() { __syncthreads(); }
  static FARHEAP_INLINE bool all(bool vote) { return __syncthreads_and(vote); }
  static FARHEAP_INLINE std::uint64_t share(std::uint64_t value) {
    __shared__ std::uint64_t shared;
    if (lane() == 0) shared = value;
    __syncthreads();
    value = shared;
    __syncthreads();
    return value;
  }
};

/// All threads of a warp as the caller.
struct Warp : GpuCaller<Warp> {
  static constexpr unsigned kEveryLane = 0xffffffff;

  static FARHEAP_INLINE unsigned lane() { return lane_in_warp(); }
  /// A block's last warp may be short.
  static FARHEAP_INLINE unsigned lanes() { return min(Block::lanes() - Block::lane() / 32 * 32, 32U); }
  static FARHEAP_INLINE void sync() { __syncwarp(); }
  static FARHEAP_INLINE bool all(bool vote) {
    __syncwarp();  // a vote alone does not order memory
    return __all_sync(kEveryLane, vote);
  }
  static FARHEAP_INLINE std::uint64_t share(std::uint64_t value) {
    __syncwarp();
    return __shfl_sync(kEveryLane, value, 0);
  }
};

}  // namespace farheap::impl
