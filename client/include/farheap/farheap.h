/* The C interface of farheap. docs/memory-model.md says what the operations promise.
 *
 * Remote memory is named by the caller's own pointer into an allocation, and a rank. The local side of a put
 * or get is any host or GPU memory. Any number of threads may use one job, except that one at a time makes
 * its collective calls, and none is inside it when it is left or closed. */
#ifndef FARHEAP_FARHEAP_H
#define FARHEAP_FARHEAP_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FARHEAP_API __attribute__((visibility("default")))
#define FARHEAP_FOREVER UINT64_MAX

typedef enum farheap_status {
  FARHEAP_OK = 0,
  FARHEAP_INVALID_ARGUMENT = 1, /* nothing was done */
  FARHEAP_UNAVAILABLE = 2,      /* a daemon, a driver or a GPU cannot be reached */
  FARHEAP_EXHAUSTED = 3,        /* memory or another resource has run out */
  FARHEAP_DISAGREEMENT = 4,     /* ranks made different collective calls */
  FARHEAP_TIMED_OUT = 5,        /* a join or a wait on a counter expired; it can be tried again */
  FARHEAP_JOB_FAILED = 6,   /* the job is over on every rank; its memory stays mapped until it is closed */
  FARHEAP_INCOMPATIBLE = 7, /* two parts of farheap are of releases that cannot work together */
  FARHEAP_INTERNAL = 8
} farheap_status;

typedef enum farheap_memory { FARHEAP_HOST = 0, FARHEAP_GPU = 1 } farheap_memory;

typedef enum farheap_path {
  FARHEAP_DIRECT = 0, /* the rank's memory is mapped into this process */
  FARHEAP_PROXIED = 1 /* the daemons carry each operation */
} farheap_path;

typedef struct farheap_job farheap_job;

/* A count of signals. It lives in an allocation of either kind, where it starts at 0; never write to it. */
typedef struct farheap_counter {
  uint64_t opaque[2];
} farheap_counter;

/* Zero it and set `struct_size`. A field that is left at zero takes its default. */
typedef struct farheap_options {
  size_t struct_size;
  const char* socket;       /* default: $FARHEAP_SOCKET, then the user's daemon, then the system's */
  const char* name;         /* default: $FARHEAP_JOB, then "default" */
  const char* secret;       /* ranks meet only if theirs are equal; default: $FARHEAP_JOB_SECRET, then none */
  int rank;                 /* counts only if `size` is set */
  int size;                 /* default: $FARHEAP_RANKS, with $FARHEAP_RANK */
  uint64_t join_timeout_ns; /* default: $FARHEAP_JOIN_TIMEOUT, then 5 minutes */
  uint64_t timeout_ns;      /* how long any wait but one on a counter may take before it fails the job;
                               default: $FARHEAP_TIMEOUT, then for ever */
} farheap_options;

/* What kernels need; farheap/device.cuh wraps it. It is valid until the job is closed. */
typedef struct farheap_device {
  const void* table;
  int rank;
  int size;
} farheap_device;

FARHEAP_API const char* farheap_version(void);
/* Why this thread's last failed call failed. Valid until its next one. */
FARHEAP_API const char* farheap_last_error(void);

/* Collective. `options` may be null. */
FARHEAP_API farheap_status farheap_join(const farheap_options* options, farheap_job** job);
/* Waits for this rank's GPU work and operations, and for nobody else. Others can still use its memory. */
FARHEAP_API farheap_status farheap_leave(farheap_job* job);
/* Fails the job on every rank, which are told `reason`. */
FARHEAP_API void farheap_abandon(farheap_job* job, const char* reason);
/* Unmaps the job's memory and frees `job`, which may be null. If the rank has not left, the job fails. */
FARHEAP_API void farheap_close(farheap_job* job);
/* FARHEAP_JOB_FAILED if the job has failed. This is how the host learns why a kernel's call returned false.
 */
FARHEAP_API farheap_status farheap_check(farheap_job* job);

/* Both are -1 for a null job. */
FARHEAP_API int farheap_rank(const farheap_job* job);
FARHEAP_API int farheap_size(const farheap_job* job);
/* `*name` is valid until the job is closed. */
FARHEAP_API farheap_status farheap_node_of(farheap_job* job, int rank, const char** name);
FARHEAP_API farheap_status farheap_path_to(farheap_job* job, int rank, farheap_path* path);

/* Collective: zeroed memory on every rank, or the same error on every rank. `alignment` is 0 or a power of
 * two up to 2 MiB; 256 is the least that is given. A rank's first use of a GPU binds the calling thread's
 * current one. */
FARHEAP_API farheap_status farheap_allocate(farheap_job* job, farheap_memory memory, size_t bytes,
                                            size_t alignment, void** pointer);
/* Not collective, and never waits. The space is used again once every rank has released it. */
FARHEAP_API farheap_status farheap_release(farheap_job* job, void* pointer);
/* Where `rank`'s twin of `pointer` is mapped in this process, or null if the path to it is proxied. */
FARHEAP_API farheap_status farheap_peer_pointer(farheap_job* job, const void* pointer, int rank, void** peer);
/* `layout` is the FARHEAP_LAYOUT that the kernels were compiled with. */
FARHEAP_API farheap_status farheap_device_handle(farheap_job* job, uint32_t layout, farheap_device* device);
#define FARHEAP_LAYOUT 1

/* A put returns when `from` can be reused, and a get when `to` is filled. The _nbi forms may return sooner,
 * and finish by the next quiet. Pointers may be null when `bytes` is 0. */
FARHEAP_API farheap_status farheap_put(farheap_job* job, void* to, const void* from, size_t bytes, int rank);
FARHEAP_API farheap_status farheap_put_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                           int rank);
FARHEAP_API farheap_status farheap_get(farheap_job* job, void* to, const void* from, size_t bytes, int rank);
FARHEAP_API farheap_status farheap_get_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                           int rank);

/* A put that then adds `amount` to `rank`'s twin of `counter`. The signal never arrives before the data. */
FARHEAP_API farheap_status farheap_put_signal(farheap_job* job, void* to, const void* from, size_t bytes,
                                              farheap_counter* counter, uint64_t amount, int rank);
FARHEAP_API farheap_status farheap_put_signal_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                                  farheap_counter* counter, uint64_t amount, int rank);
/* These two look at this rank's own counter, and make the data of the signals that they count visible. */
FARHEAP_API farheap_status farheap_read_counter(farheap_job* job, const farheap_counter* counter,
                                                uint64_t* value);
FARHEAP_API farheap_status farheap_wait(farheap_job* job, const farheap_counter* counter, uint64_t at_least,
                                        uint64_t timeout_ns);

/* Earlier puts and signals take effect before later ones for the same rank. */
FARHEAP_API farheap_status farheap_fence(farheap_job* job);
/* Completes this rank's operations, and those of its kernels that have finished. */
FARHEAP_API farheap_status farheap_quiet(farheap_job* job);
/* Collective: a quiet, and then a wait until every rank has done one. */
FARHEAP_API farheap_status farheap_barrier(farheap_job* job);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
