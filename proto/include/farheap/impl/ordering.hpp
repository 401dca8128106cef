// Atomic accesses that mean the same in a kernel and on the host. They have system scope unless a comment
// says otherwise, because the other side is another process, and often another kind of processor.
#pragma once

#include "farheap/impl/commands.hpp"

// The operations are written once. Under nvcc they become device code, and elsewhere host code.
#ifdef __CUDACC__
#define FARHEAP_INLINE __device__ __forceinline__
#define FARHEAP_OUTLINE __device__ __noinline__ FARHEAP_REGISTER_LIMIT
#define FARHEAP_ROLLED _Pragma("unroll 1")
#else
#define FARHEAP_ROLLED
#define FARHEAP_INLINE inline
#define FARHEAP_OUTLINE inline
#endif

namespace farheap::impl {

#ifdef __CUDACC__

FARHEAP_INLINE std::uint64_t load_relaxed(const std::uint64_t* word) {
  return *static_cast<const volatile std::uint64_t*>(word);
}
FARHEAP_INLINE std::uint64_t load_acquire(const std::uint64_t* word) {
  std::uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}
FARHEAP_INLINE void store_relaxed(std::uint64_t* word, std::uint64_t value) {
  *static_cast<volatile std::uint64_t*>(word) = value;
}
FARHEAP_INLINE void store_release(std::uint64_t* word, std::uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}
FARHEAP_INLINE std::uint32_t load_acquire(const std::uint32_t* word) {
  std::uint32_t value;
  asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}
FARHEAP_INLINE void store_release(std::uint32_t* word, std::uint32_t value) {
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}
FARHEAP_INLINE void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
FARHEAP_INLINE void fence_acquire() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.acquire.sys;" ::: "memory");
#else
  fence_system();
#endif
}
/// Unlike `fence_system`, it leaves the multiprocessor's cache as it is.
FARHEAP_INLINE void fence_release() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.release.sys;" ::: "memory");
#else
  fence_system();
#endif
}
/// Returns the GPU's clock, in nanoseconds.
FARHEAP_INLINE std::uint64_t gpu_time() {
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
/// Sets the word to 1. Among the threads of one GPU, it returns true only to the first that does so.
FARHEAP_INLINE bool claim(std::uint64_t* word) {
  return atomicExch(reinterpret_cast<unsigned long long*>(word), 1) == 0;
}

/// These two access the words of a `ProducerState`, which only one GPU uses. The load needs no acquire,
/// because the stores after it depend on its value, and a GPU does not store speculatively.
FARHEAP_INLINE std::uint64_t load_producer_word(const std::uint64_t* word) { return load_relaxed(word); }
FARHEAP_INLINE void raise_producer_word(std::uint64_t* word, std::uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(word), value);
}

/// Writes a slot. With `after_writes`, whoever sees the slot also sees the caller's earlier writes.
FARHEAP_INLINE void store_slot(Slot* to, const Slot& slot, bool after_writes) {
  if (after_writes) fence_system();
  for (int i = 0; i < Slot::kWords; i += 2) {
    asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};" ::"l"(to->words + i), "l"(slot.words[i]),
                 "l"(slot.words[i + 1])
                 : "memory");
  }
}

#else

inline std::uint64_t load_relaxed(const std::uint64_t* word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}
inline std::uint64_t load_acquire(const std::uint64_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
inline void store_relaxed(std::uint64_t* word, std::uint64_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
}
inline void store_release(std::uint64_t* word, std::uint64_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
inline std::uint32_t load_acquire(const std::uint32_t* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
inline void store_release(std::uint32_t* word, std::uint32_t value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
inline void fence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void fence_acquire() { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
inline bool claim(std::uint64_t* word) { return __atomic_exchange_n(word, 1, __ATOMIC_RELAXED) == 0; }

/// These two pair with each other, and pass on what a thread acquired from the ring.
inline std::uint64_t load_producer_word(const std::uint64_t* word) { return load_acquire(word); }
inline void raise_producer_word(std::uint64_t* word, std::uint64_t value) {
  std::uint64_t seen = load_relaxed(word);
  while (seen < value &&
         !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
    continue;
}

inline void store_slot(Slot* to, const Slot& slot, bool /*after_writes*/) {
  for (int i = 0; i < Slot::kWords; ++i) store_release(to->words + i, slot.words[i]);
}

#endif

}  // namespace farheap::impl
