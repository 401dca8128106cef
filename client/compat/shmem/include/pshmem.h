/* The profiling interface of OpenSHMEM: every routine under a second name. A tool defines shmem_put and calls
 * pshmem_put from it. */
#ifndef FARHEAP_PSHMEM_H
#define FARHEAP_PSHMEM_H

#include "shmem.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FARHEAP_PSHMEM_DECLARE(Result, name, generic, parameters, arguments) Result pshmem_##name parameters;
#define FARHEAP_PSHMEM_DECLARE_CTX(Result, name, generic, parameters, arguments) \
  Result pshmem_##name parameters;                                               \
  Result pshmem_ctx_##name(shmem_ctx_t ctx, FARHEAP_SHMEM_LIST parameters);
/* NOLINTEND(bugprone-macro-parentheses) */
FARHEAP_SHMEM_ROUTINES(FARHEAP_PSHMEM_DECLARE, FARHEAP_PSHMEM_DECLARE_CTX)

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
