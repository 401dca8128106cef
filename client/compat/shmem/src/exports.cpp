// Defines every routine of shmem/routines.h. Each is a weak alias of its profiling name, and one that cannot
// do what it is asked ends the job.
#include "client/compat/shmem/src/access.hpp"
#include "client/compat/shmem/src/collectives.hpp"
#include "client/compat/shmem/src/set_up.hpp"
#include "client/compat/shmem/src/waits.hpp"
#include "pshmem.h"

using namespace farheap;
using namespace farheap::shmem;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_AS(Result, symbol, shown, generic, parameters, arguments)                                  \
  Result symbol parameters try { return static_cast<Result>(routines::generic arguments); } catch (...) { \
    Runtime::die(shown);                                                                                  \
  }

#define DEFINE(Result, name, generic, parameters, arguments)                       \
  DEFINE_AS(Result, pshmem_##name, "shmem_" #name, generic, parameters, arguments) \
  Result shmem_##name parameters __attribute__((weak, alias("pshmem_" #name)));

#define DEFINE_WITH_CTX(Result, name, generic, parameters, arguments)                          \
  DEFINE(Result, name, generic, parameters, (SHMEM_CTX_DEFAULT, FARHEAP_SHMEM_LIST arguments)) \
  DEFINE(Result, ctx_##name, generic, (shmem_ctx_t ctx, FARHEAP_SHMEM_LIST parameters),        \
         (ctx, FARHEAP_SHMEM_LIST arguments))

#define DEFINE_UNPREFIXED(Result, name, generic, parameters, arguments) \
  DEFINE_AS(Result, name, #name, generic, parameters, arguments)
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
FARHEAP_SHMEM_ROUTINES(DEFINE, DEFINE_WITH_CTX)
FARHEAP_SHMEM_UNPREFIXED(DEFINE_UNPREFIXED)
}
