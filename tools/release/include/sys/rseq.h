// Stands in for the header of glibc 2.35, so that a release uses restartable sequences on an older glibc too.
// Without it, the daemon's `WriteGuard` would be compiled in its weaker form.
#pragma once

#include <dlfcn.h>
#include <linux/rseq.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

#define RSEQ_SIG 0x53053053

/// The distance from the thread pointer to the thread's `rseq`. If glibc has registered none, the thread
/// registers its own. On a kernel before 4.18 that fails, and a sequence then runs as ordinary code.
inline thread_local const std::ptrdiff_t farheap_rseq_offset = [] {
  const auto* native_size = static_cast<const unsigned*>(dlsym(RTLD_DEFAULT, "__rseq_size"));
  if (native_size != nullptr && *native_size > 0)
    return *static_cast<const std::ptrdiff_t*>(dlsym(RTLD_DEFAULT, "__rseq_offset"));
  static thread_local rseq own;
  syscall(__NR_rseq, &own, sizeof own, 0, RSEQ_SIG);
  return reinterpret_cast<char*>(&own) - static_cast<char*>(__builtin_thread_pointer());
}();

// A variable with the name itself could be the one that `dlsym` finds.
#define __rseq_offset farheap_rseq_offset
