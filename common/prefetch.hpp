// Prefetches a cache line that is about to be written.
#pragma once

namespace farheap {

/// It is only a hint, and never faults.
inline void prefetch_for_writing(const void* address) {
#if defined(__x86_64__)
  // Compilers give the form for reading unless told of a newer processor. Older ones ignore this.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace farheap
