// Stands in for the header of glibc 2.35, so that a release uses restartable sequences on each system whose
// glibc registers them. Without it, the daemon's `WriteGuard` would be compiled in its weaker form.
#pragma once

#include <dlfcn.h>
#include <linux/rseq.h>

#include <cstddef>

#define RSEQ_SIG 0x53053053

/// The distance from the thread pointer to the thread's `rseq`. An older glibc has none, so this leads to one
/// that the kernel does not know, and a sequence then runs as ordinary code.
inline const std::ptrdiff_t farheap_rseq_offset = [] {
  if (const void* native = dlsym(RTLD_DEFAULT, "__rseq_offset"))
    return *static_cast<const std::ptrdiff_t*>(native);
  [[gnu::tls_model("initial-exec")]] static thread_local rseq unregistered;
  return reinterpret_cast<char*>(&unregistered) - static_cast<char*>(__builtin_thread_pointer());
}();

// A variable with the name itself could be the one that `dlsym` finds.
#define __rseq_offset farheap_rseq_offset
