/** @file
 * The C interface for jobs. docs/memory-model.md has the rules for ordering and completion, and
 * farheap/types/definitions.h has the statuses and the plain values that these calls share with kernels.
 *
 * To name remote memory, pass a rank and your own pointer into an allocation. The call then uses the same
 * address on that rank. The local buffer of a put or a get can be any host or GPU memory.
 *
 * Any number of threads and streams may use one job, with two exceptions. A team runs one collective call
 * at a time, and no thread may be inside a call of the job when the job is left or closed. */
#ifndef FARHEAP_FARHEAP_H
#define FARHEAP_FARHEAP_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "farheap/types/definitions.h"

#ifdef __CUDACC_RTC__
/* Kernels need only the types, but NVRTC rejects even the declaration of a host function. */
#define FARHEAP_API __device__
#else
/** Marks a function of the library. */
#define FARHEAP_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** A kind of memory. */
typedef enum farheap_memory {
  FARHEAP_HOST = 0, /**< Host memory. */
  FARHEAP_GPU = 1   /**< The memory of the caller's GPU. */
} farheap_memory;

/** How operations reach a rank. */
typedef enum farheap_path {
  FARHEAP_DIRECT = 0, /**< The rank's memory is mapped into this process. */
  FARHEAP_PROXIED = 1 /**< The daemons carry out each operation. */
} farheap_path;

/** This process's part in a job. `farheap_join` makes it, and `farheap_close` frees it. */
typedef struct farheap_job farheap_job;

/** How important a log line is. */
typedef enum farheap_log_level {
  FARHEAP_LOG_DEBUG,   /**< Detail that helps to find a bug. */
  FARHEAP_LOG_INFO,    /**< A normal event, such as a join. */
  FARHEAP_LOG_WARNING, /**< Something that the user may need to act on. */
  FARHEAP_LOG_ERROR    /**< A failure. */
} farheap_log_level;

/** Callbacks for the runtime of another language. Either function may be null. A thread calls them while
 * it is inside a call of the job, so they must make no farheap call except `farheap_abandon`. */
typedef struct farheap_hooks {
  /** Receives the log lines of every level, which then do not go to standard error. */
  void (*log)(farheap_log_level level, const char* line, void* context);
  /** A wait calls this every 50 ms, and ends if the result is not 0. An interrupted join, or an
   * interrupted wait that accepts a timeout, can be retried. Interrupting any other wait fails the job. */
  int (*is_interrupted)(void* context);
  /** The last argument of both functions. */
  void* context;
} farheap_hooks;

/** The options of `farheap_join`. Zero the struct and set `struct_size`. A field that stays zero takes its
 * default. Where several defaults are listed, the first that is available counts. */
typedef struct farheap_options {
  /** Must be `sizeof(farheap_options)`. */
  size_t struct_size;
  /** The path of the daemon's socket. The defaults are `$FARHEAP_SOCKET`, a daemon that is running, and a
   * daemon that the library starts. */
  const char* socket;
  /** The job's name. The defaults are the name in the unique id, `$FARHEAP_JOB`, the launcher's name for
   * the job, and "default". */
  const char* name;
  /** Ranks join the same job only if their secrets are equal. The defaults are the secret in the unique
   * id, `$FARHEAP_JOB_SECRET`, and none. */
  const char* secret;
  /** This process's rank. It is used only if `size` is set. */
  int rank;
  /** The number of ranks. The defaults are `$FARHEAP_RANKS` with `$FARHEAP_RANK`, and the launcher's
   * values. */
  int size;
  /** How long the join waits for the other ranks. The defaults are `$FARHEAP_JOIN_TIMEOUT`, and 5 minutes. */
  uint64_t join_timeout_ns;
  /** How long a barrier, an allocation or a transfer may wait before the job fails. It does not apply to
   * waits for signals. The defaults are `$FARHEAP_TIMEOUT`, and no limit. */
  uint64_t timeout_ns;
  /** The text of a `farheap_unique_id`. The defaults are `$FARHEAP_UNIQUE_ID`, and none. */
  const char* unique_id;
  /** Callbacks for logging and for interrupting waits. */
  farheap_hooks hooks;
  /** The number of machines that the ranks are on, which auto-started daemons need to know. The defaults
   * are `$FARHEAP_MACHINES`, and the launcher's value. */
  size_t machines;
  /** The size to which each heap of a rank can grow, if that is less than the daemon's `max_heap`. Only rank
   * 0's value counts. A job reserves this much address space twice for each rank of the node, so lower it in
   * a process that joins many jobs at once. */
  size_t max_heap;
  /** If it is not 0, the process waits until the running job of that name takes it in with `farheap_admit`,
   * which gives it another rank and size. If `size` is not set, the default is `$FARHEAP_REPLACEMENT`. */
  size_t is_replacement;
} farheap_options;

/** A job name and a secret that no other job has, with the addresses of the machine that made them. One
 * rank makes the id, and sends it to the others by any means. */
typedef struct farheap_unique_id {
  char text[124]; /**< Letters, digits and dashes, ended by a zero byte. */
} farheap_unique_id;

/** Returns the library's release number as text. */
FARHEAP_API const char* farheap_version(void);
/** Returns the message of this thread's last failed call. The text is valid until the thread's next failed
 * call. */
FARHEAP_API const char* farheap_last_error(void);

/** Makes an id for a new job. It needs no daemon. */
FARHEAP_API farheap_status farheap_make_unique_id(farheap_unique_id* id);
/** Joins a job, and returns when every rank has joined. `options` may be null. */
FARHEAP_API farheap_status farheap_join(const farheap_options* options, farheap_job** job);
/** Ends this rank's part in the job. It waits for this rank's GPU work and operations, but not for other
 * ranks. They can still use this rank's memory afterwards. */
FARHEAP_API farheap_status farheap_leave(farheap_job* job);
/** Fails the job on every rank. Their error messages include `reason`. */
FARHEAP_API void farheap_abandon(farheap_job* job, const char* reason);
/** Like `farheap_abandon`, but it also works after this rank has left. It is for a runtime that must leave
 * before it knows whether its process ends successfully. */
FARHEAP_API void farheap_abandon_after_leave(farheap_job* job, const char* reason);
/** Unmaps the job's memory and frees `job`, which may be null. If this rank has not left, the job fails. */
FARHEAP_API void farheap_close(farheap_job* job);
/** Returns FARHEAP_JOB_FAILED if the job has failed. This is how the host learns why a call in a kernel
 * returned false. */
FARHEAP_API farheap_status farheap_check(farheap_job* job);
/** Detects a wait for a signal that can never come. It is for a runtime that splits a wait into short
 * slices, and knows that no other thread of its program could send the signal.
 *
 * Call it after each slice, with an `*is_alone` that starts at 0. It sets `*is_alone` once all other
 * ranks have left and this rank's GPU is idle. The next call then fails the job. */
FARHEAP_API farheap_status farheap_check_peers(farheap_job* job, int* is_alone);
/** Returns the rank that died, gave up, made a mistake or did not arrive, once a call has returned
 * FARHEAP_JOB_FAILED. It returns -1 if no rank is known to be at fault, as when a daemon was lost. */
FARHEAP_API int farheap_failed_rank(farheap_job* job);

/** A function that is told why the job has failed. It must not close the job. */
typedef void (*farheap_failure_handler)(const char* reason, void* context);
/** Installs `handler` in place of any earlier one. If the job fails before this rank has left, a thread of
 * the library calls the handler once, whatever the program is doing. If the job has failed already, the
 * calling thread calls the handler.
 *
 * A stream stops at an operation that failed until the handler has returned. So if the handler ends the
 * process, no later work runs on missing data. */
FARHEAP_API farheap_status farheap_on_failure(farheap_job* job, farheap_failure_handler handler,
                                              void* context);
#ifndef __CUDACC_RTC__
/** Ends the process at once, like `_exit`. Any thread or signal handler may call it. Under MPS it first
 * stops the process's kernels, which would otherwise fault every other client of the MPS server. */
FARHEAP_API __attribute__((noreturn)) void farheap_exit(int status);
#endif

/** Lists the ranks that have neither left nor closed the job, whose processes are alive, and whose daemons
 * answer. The list is in rising order. `ranks` must have room for the job's size. It also works after the
 * job has failed. */
FARHEAP_API farheap_status farheap_survivors(farheap_job* job, int* ranks, int* count);
/** Joins a new job that consists of the survivors of a failed job, in their old order. Every survivor must
 * call it or close the old job. Ranks that die meanwhile are left out, and the call may take as long as a
 * join.
 *
 * The new job uses `hooks`, or the old job's hooks if that is null. Unless `former` is null, it must have
 * room for the old size, and receives the old rank of each new rank. The old job's memory stays mapped
 * until the old job is closed. */
FARHEAP_API farheap_status farheap_regroup(farheap_job* job, const farheap_hooks* hooks, int* former,
                                           farheap_job** next);
/** Takes in the replacements that are waiting to join. Every rank must call it. If there are none, or if one
 * of them dies meanwhile, `*next` is null on every rank and the job goes on. The call then costs about as
 * much as a barrier.
 *
 * Otherwise the rank leaves `job`, and `*next` is a new job in which it has the same rank. The replacements
 * have the last ranks. `hooks` and the old job's memory are as for `farheap_regroup`. */
FARHEAP_API farheap_status farheap_admit(farheap_job* job, const farheap_hooks* hooks, farheap_job** next);
/** Returns 1 if this process came into `job` as a replacement, and otherwise 0. */
FARHEAP_API int farheap_is_replacement(const farheap_job* job);
/** Joins a separate job of the listed ranks of `job`, numbered in the order of the list. Only those ranks
 * call it, and they can do so after `job` has failed. Each of the two jobs fails and ends without the other.
 *
 * Of `options`, which may be null, only `hooks`, `max_heap` and the two timeouts are used. The last three
 * default to those of `job`. */
FARHEAP_API farheap_status farheap_form_job(farheap_job* job, const int* ranks, int size,
                                            const farheap_options* options, farheap_job** formed);

/** Returns this process's rank, or -1 for a null job. */
FARHEAP_API int farheap_rank(const farheap_job* job);
/** Returns the number of ranks, or -1 for a null job. */
FARHEAP_API int farheap_size(const farheap_job* job);
/**
 * Returns how many of the ranks before this one are on its node, or -1 for a null job. Use it to choose a
 * GPU.
 */
FARHEAP_API int farheap_local_rank(const farheap_job* job);
/** Gives the name of the node that `rank` is on. `*name` is valid until the job is closed. */
FARHEAP_API farheap_status farheap_node_of(farheap_job* job, int rank, const char** name);
/** Gives FARHEAP_DIRECT if `rank` is on this node, and FARHEAP_PROXIED if it is not. */
FARHEAP_API farheap_status farheap_path_to(farheap_job* job, int rank, farheap_path* path);

/** Allocates zeroed symmetric memory. Every rank must call it with the same arguments, and either all get
 * the memory or all get the same error.
 *
 * `alignment` is 0 or a power of two up to 1 GiB, and the memory is always aligned to at least 256 bytes.
 * A rank's first use of GPU memory binds the rank to the calling thread's current GPU. */
FARHEAP_API farheap_status farheap_allocate(farheap_job* job, farheap_memory memory, size_t bytes,
                                            size_t alignment, void** pointer);
/** Turns memory that each rank already has into a symmetric allocation, and keeps its contents. Every rank
 * must call it. `*pointer` receives a second mapping of the same memory.
 *
 * The memory must be a whole `cuMemCreate` allocation with a POSIX handle type, or a whole shared mapping
 * of a memfd. Its size must be a multiple of 2 MiB. After the allocation is released, the job keeps a
 * reference to the memory until its next allocation of that kind. */
FARHEAP_API farheap_status farheap_adopt(farheap_job* job, void* own, size_t bytes, void** pointer);
/** Releases this rank's part of an allocation. It is not collective, and never waits. The space is reused
 * once every rank has released it. */
FARHEAP_API farheap_status farheap_release(farheap_job* job, void* pointer);
/** Gives a pointer for plain loads and stores to the same address on `rank`. It gives null if that memory
 * is not mapped into this process. */
FARHEAP_API farheap_status farheap_peer_pointer(farheap_job* job, const void* pointer, int rank, void** peer);
/** Gives the handle that kernels need, and binds a GPU if the rank has none. `layout` is the
 * FARHEAP_LAYOUT that the kernels were compiled with. If the library has another layout, the call returns
 * FARHEAP_INCOMPATIBLE, and the kernels must be rebuilt. */
FARHEAP_API farheap_status farheap_device_handle(farheap_job* job, uint32_t layout, farheap_device* device);

/** Copies `bytes` from the local buffer `from` to the address `to` on `rank`. When it returns, `from` can
 * be reused. The data has arrived by the next quiet. The pointers may be null if `bytes` is 0. */
FARHEAP_API farheap_status farheap_put(farheap_job* job, void* to, const void* from, size_t bytes, int rank);
/** Like `farheap_put`, but it may return before it has read `from`. Do not change `from` until the next
 * quiet. */
FARHEAP_API farheap_status farheap_put_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                           int rank);
/** Puts the first `bytes` of `value`, from 1 to 8. This is the fastest way to put so few bytes. */
FARHEAP_API farheap_status farheap_put_value(farheap_job* job, void* to, uint64_t value, size_t bytes,
                                             int rank);
/** Copies `bytes` from the address `from` on `rank` to the local buffer `to`. When it returns, `to` holds
 * the data. The pointers may be null if `bytes` is 0. */
FARHEAP_API farheap_status farheap_get(farheap_job* job, void* to, const void* from, size_t bytes, int rank);
/** Like `farheap_get`, but it may return sooner. `to` holds the data by the next quiet. */
FARHEAP_API farheap_status farheap_get_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                           int rank);

/** Does a put, and then adds `amount` to the counter at the same address as `counter` on `rank`. The
 * signal never arrives before the data. */
FARHEAP_API farheap_status farheap_put_signal(farheap_job* job, void* to, const void* from, size_t bytes,
                                              farheap_counter* counter, uint64_t amount, int rank);
/** Like `farheap_put_signal`, but do not change `from` until the next quiet. */
FARHEAP_API farheap_status farheap_put_signal_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                                  farheap_counter* counter, uint64_t amount, int rank);
/** Reads this rank's own counter. The data of every signal that the value includes is visible to the
 * caller. */
FARHEAP_API farheap_status farheap_read_counter(farheap_job* job, const farheap_counter* counter,
                                                uint64_t* value);
/** Waits until this rank's own counter is at least `at_least`. The data of every signal that the counter
 * includes is then visible to the caller. If `timeout_ns` passes first, it returns FARHEAP_TIMED_OUT and
 * the job continues. */
FARHEAP_API farheap_status farheap_wait(farheap_job* job, const farheap_counter* counter, uint64_t at_least,
                                        uint64_t timeout_ns);

/** Guarantees that earlier puts and signals to a rank take effect before later ones to that rank. */
FARHEAP_API farheap_status farheap_fence(farheap_job* job);
/** Waits until the caller's earlier operations have taken effect, and also those of this rank's kernels
 * that have finished. */
FARHEAP_API farheap_status farheap_quiet(farheap_job* job);
/** Does a quiet, and then waits until every rank of the job has done so. */
FARHEAP_API farheap_status farheap_barrier(farheap_job* job);

/* ---- Many transfers in one call ---- */

/** Starts `count` puts, which finish by the next quiet. If any has an invalid argument, none is started. */
FARHEAP_API farheap_status farheap_put_batch(farheap_job* job, const farheap_transfer* transfers,
                                             size_t count);
/** Starts `count` gets, which finish by the next quiet. If any has an invalid argument, none is started. */
FARHEAP_API farheap_status farheap_get_batch(farheap_job* job, const farheap_transfer* transfers,
                                             size_t count);
/** Like `farheap_put_batch`, for the transfers that `strided` describes. */
FARHEAP_API farheap_status farheap_put_strided(farheap_job* job, const farheap_strided* strided);
/** Like `farheap_get_batch`, for the transfers that `strided` describes. */
FARHEAP_API farheap_status farheap_get_strided(farheap_job* job, const farheap_strided* strided);

/* ---- Requests ---- */

/** Stands for every operation that this rank's host threads had started when the request was made. It does
 * not need to be freed. */
typedef uint64_t farheap_request;

/** Makes a request for the operations that host threads have started so far. */
FARHEAP_API farheap_status farheap_request_so_far(farheap_job* job, farheap_request* request);
/** Waits until the request's operations have taken effect. It returns FARHEAP_TIMED_OUT if `timeout_ns`
 * passes first, so a timeout of 0 polls. */
FARHEAP_API farheap_status farheap_request_wait(farheap_job* job, farheap_request request,
                                                uint64_t timeout_ns);
/** Gives a file descriptor that becomes readable when the request completes or the job ends. The caller
 * must close it. If the request includes copies of mapped GPU memory, the call first waits for those. */
FARHEAP_API farheap_status farheap_request_descriptor(farheap_job* job, farheap_request request,
                                                      int* descriptor);

/* ---- Atomics, and waits on words ---- */

/** Applies `update` to the word on `rank`, atomically with farheap's other atomics on that word. If `old`
 * is null, the update takes effect by the next quiet. Otherwise the call waits, and stores the word's
 * previous value in `*old`, which has the word's type. */
FARHEAP_API farheap_status farheap_apply(farheap_job* job, const farheap_update* update, void* old, int rank);
/** Like `farheap_apply`, but it may return sooner. `*old` holds the previous value by the next quiet. */
FARHEAP_API farheap_status farheap_apply_nbi(farheap_job* job, const farheap_update* update, void* old,
                                             int rank);
/** Does a put, and then applies `update` on the same rank. The update never takes effect before the data
 * has arrived. It cannot be a compare-and-swap. */
FARHEAP_API farheap_status farheap_put_update(farheap_job* job, const farheap_transfer* transfer,
                                              const farheap_update* update);
/** Like `farheap_put_update`, but do not change the source until the next quiet. */
FARHEAP_API farheap_status farheap_put_update_nbi(farheap_job* job, const farheap_transfer* transfer,
                                                  const farheap_update* update);

/** Waits until the condition holds. It returns FARHEAP_TIMED_OUT if `timeout_ns` passes first, so a
 * timeout of 0 polls. Unless `met` is null, `*met` receives the number of words that were found. If there
 * is no word to watch, the call returns at once and that number is 0. */
FARHEAP_API farheap_status farheap_wait_words(farheap_job* job, const farheap_watch* watch,
                                              uint64_t timeout_ns, size_t* met);

/* ---- Teams and collectives ---- */

/** An ordered subset of a job's ranks, with its own collectives and allocations. */
typedef struct farheap_team farheap_team;

/** Returns the team of all ranks, which lives as long as the job. It returns null for a null job. */
FARHEAP_API farheap_team* farheap_world(farheap_job* job);
/** Makes a team of the `size` ranks `start`, `start + stride` and so on, which are ranks of `parent`.
 * Every rank of `parent` must call it. `*team` is null on a rank that is left out. */
FARHEAP_API farheap_status farheap_split_strided(farheap_team* parent, int start, int stride, int size,
                                                 farheap_team** team);
/** Arranges the ranks of `parent` in rows of `width`, and gives each rank the teams of its row and its
 * column. The last row may be shorter. Every rank of `parent` must call it. */
FARHEAP_API farheap_status farheap_split_2d(farheap_team* parent, int width, farheap_team** row,
                                            farheap_team** column);
/** Gives each rank a team of the ranks of `parent` that are on its node. Every rank of `parent` must call
 * it. */
FARHEAP_API farheap_status farheap_split_by_node(farheap_team* parent, farheap_team** team);
/** Splits like `farheap_split_by_node`, and then further, so that all ranks of a team map each other's GPU
 * memory. A rank binds its GPU, unless it is alone on its node. */
FARHEAP_API farheap_status farheap_split_by_gpu_access(farheap_team* parent, farheap_team** team);
/** Makes a team of the listed ranks of the job, which must be in rising order. Only those ranks call it. */
FARHEAP_API farheap_status farheap_form_team(farheap_job* job, const int* ranks, int size,
                                             farheap_team** team);
/** Releases a team. It is not collective, and never waits. The team's allocations stay valid. It does
 * nothing if `team` is null or the world. */
FARHEAP_API void farheap_team_release(farheap_team* team);

/** Returns this process's rank in the team, or -1 for a null team. */
FARHEAP_API int farheap_team_rank(const farheap_team* team);
/** Returns the number of ranks in the team, or -1 for a null team. */
FARHEAP_API int farheap_team_size(const farheap_team* team);
/** Returns the rank in `to` of the process that has `rank` in `from`. It returns -1 if that process is not
 * in both teams, or if either team is null. */
FARHEAP_API int farheap_team_translate(const farheap_team* from, int rank, const farheap_team* to);
/** Like `farheap_allocate`, but only the team's ranks call it and get the memory. Operations on the memory
 * still take ranks of the job. */
FARHEAP_API farheap_status farheap_team_allocate(farheap_team* team, farheap_memory memory, size_t bytes,
                                                 size_t alignment, void** pointer);
/** Like `farheap_device_handle`, for a team. The handle is valid until the team is released, and in
 * kernels that were launched before that. While the team has no scratch, the call may wait a moment for the
 * other ranks, so that they can allocate it. */
FARHEAP_API farheap_status farheap_team_device_handle(farheap_team* team, uint32_t layout,
                                                      farheap_device_team* device);

/** Runs a collective on the calling thread. When it returns, the destination is filled and the source can
 * be reused. If the ranks make different calls, all get FARHEAP_DISAGREEMENT with every rank's values in
 * the message, and the team remains usable. */
FARHEAP_API farheap_status farheap_run(farheap_team* team, const farheap_collective* collective);
/** Runs sends and receives at the same time, and returns when all have ended. Those between the same two
 * ranks keep their order. A send to the rank itself needs its receive in the same group. */
FARHEAP_API farheap_status farheap_run_group(farheap_team* team, const farheap_collective* calls,
                                             size_t count);
/** Allocates the team's scratch now, instead of at its first long call. Every rank of the team must call it.
 * With FARHEAP_GPU, the team gets scratch on the GPU as well as on the host. */
FARHEAP_API farheap_status farheap_team_reserve_scratch(farheap_team* team, farheap_memory memory);

/** The step of a rank that has no state yet, such as a replacement. */
#define FARHEAP_NO_STEP UINT64_MAX

/** Finds the last step that every rank has completed, since a failure can reach the ranks in different steps.
 * Every rank of the team must call it with its own count of completed steps.
 *
 * `*agreed` receives the least count, and `*holder` the first rank that passed it, whose state the others can
 * copy. `*agreed` is FARHEAP_NO_STEP only if all ranks have passed that. */
FARHEAP_API farheap_status farheap_agree_on_step(farheap_team* team, uint64_t step, uint64_t* agreed,
                                                 int* holder);

/** A collective, a send or a receive that runs on a thread of the library. */
typedef struct farheap_collective_request farheap_collective_request;

/** Starts what `farheap_run` does, and returns at once. The team's calls still run in order. Leave the
 * buffers and the counts alone until a wait has returned anything but FARHEAP_TIMED_OUT or
 * FARHEAP_INTERRUPTED. */
FARHEAP_API farheap_status farheap_start(farheap_team* team, const farheap_collective* collective,
                                         farheap_collective_request** request);
/** Waits until the call has ended, and returns what `farheap_run` would have. It returns FARHEAP_TIMED_OUT if
 * `timeout_ns` passes first, so a timeout of 0 polls. Call it before the job is closed. */
FARHEAP_API farheap_status farheap_collective_wait(farheap_collective_request* request, uint64_t timeout_ns);
/** Frees a request, and cancels nothing. It does nothing if `request` is null. */
FARHEAP_API void farheap_collective_release(farheap_collective_request* request);

/* ---- For a layer that builds its own collective calls on `farheap_run` ---- */

/** Runs `step` as one part of the program's call `whole`. The ranks compare `whole`, and errors name it,
 * but its pointers are not used. Ranks that pass equal values of `whole` must run equal steps. */
FARHEAP_API farheap_status farheap_run_step(farheap_team* team, const farheap_collective* step,
                                            const farheap_collective* whole);
/** Call this in place of a collective or a split whose arguments your layer has rejected. The other ranks
 * then get FARHEAP_DISAGREEMENT instead of waiting. */
FARHEAP_API farheap_status farheap_refuse_collective(farheap_team* team);
/** Call this in place of an allocation or an adoption whose arguments your layer has rejected. The other
 * ranks then get an error that includes `reason`, instead of waiting. */
FARHEAP_API farheap_status farheap_refuse_allocation(farheap_team* team, const char* reason);

/** @name Operations on a CUDA stream
 * These calls only launch kernels, so they can be captured in a CUDA graph. `stream` is a `cudaStream_t` of
 * the rank's GPU, and a kernel must be able to address the local buffers. If a queued operation fails,
 * `farheap_check` reports it.
 * @{ */

/** Queues a get. Later work on the stream sees the data. */
FARHEAP_API farheap_status farheap_stream_get(farheap_job* job, const farheap_transfer* transfer,
                                              void* stream);
/** Queues a put, and then a signal of `amount` unless `counter` is null. Later work on the stream can
 * reuse the source. */
FARHEAP_API farheap_status farheap_stream_put(farheap_job* job, const farheap_transfer* transfer,
                                              farheap_counter* counter, uint64_t amount, void* stream);
/** Queues a put and then an atomic, with the guarantees of `farheap_put_update`. */
FARHEAP_API farheap_status farheap_stream_put_update(farheap_job* job, const farheap_transfer* transfer,
                                                     const farheap_update* update, void* stream);
/** Queues a put of up to 8 bytes of host memory. The call reads the source before it returns. */
FARHEAP_API farheap_status farheap_stream_put_value(farheap_job* job, const farheap_transfer* transfer,
                                                    void* stream);
/** Queues the puts that `strided` describes. Later work on the stream can reuse the sources. */
FARHEAP_API farheap_status farheap_stream_put_strided(farheap_job* job, const farheap_strided* strided,
                                                      void* stream);
/** Queues the gets that `strided` describes. Later work on the stream sees the data. */
FARHEAP_API farheap_status farheap_stream_get_strided(farheap_job* job, const farheap_strided* strided,
                                                      void* stream);
/** Makes later work on the stream wait until this rank's own counter is at least `at_least`. */
FARHEAP_API farheap_status farheap_stream_wait(farheap_job* job, const farheap_counter* counter,
                                               uint64_t at_least, void* stream);
/** Makes later work on the stream wait until the counter is `amount` higher than the total of all earlier
 * takes. Each replay of a CUDA graph therefore waits for new signals. */
FARHEAP_API farheap_status farheap_stream_take(farheap_job* job, farheap_counter* counter, uint64_t amount,
                                               void* stream);
/** Makes later work on the stream wait until the condition holds. A kernel must be able to address the
 * arrays of `watch`. */
FARHEAP_API farheap_status farheap_stream_wait_words(farheap_job* job, const farheap_watch* watch,
                                                     void* stream);
/** Makes later work on the stream wait until the stream's earlier operations have taken effect. */
FARHEAP_API farheap_status farheap_stream_quiet(farheap_job* job, void* stream);
/** Queues a collective, after the team's earlier calls on any stream. If the ranks make different calls, or
 * an argument is invalid, the job fails. While the team has no scratch, the call may wait a moment for the
 * other ranks. The first send or receive between two ranks waits for the other rank's. */
FARHEAP_API farheap_status farheap_stream_run(farheap_team* team, const farheap_collective* collective,
                                              void* stream);
/** Queues what `farheap_run_group` does. */
FARHEAP_API farheap_status farheap_stream_run_group(farheap_team* team, const farheap_collective* calls,
                                                    size_t count, void* stream);
/** Does the waiting that the first message to each rank of these calls needs, so that queuing them does not
 * wait. The other ranks must call it too, or make their first message. */
FARHEAP_API farheap_status farheap_stream_connect(farheap_team* team, const farheap_collective* calls,
                                                  size_t count);

/** @} */

/* ---- Registered memory: one rank's own, which every rank of the job can read and write ---- */

/** A handle with the same bytes as a `cudaIpcMemHandle_t`. */
typedef struct farheap_cuda_ipc {
  char opaque[64]; /**< Only CUDA interprets these bytes. */
} farheap_cuda_ipc;

/** Lets every rank of the job read and write memory of this rank. It is not collective. The memory must
 * come from `cudaMalloc`, from `cuMemCreate` with a POSIX handle type, or from a shared mapping of a
 * memfd. */
FARHEAP_API farheap_status farheap_register(farheap_job* job, void* pointer, size_t bytes,
                                            farheap_remote* remote);
/** Has the daemon allocate zeroed GPU memory, and registers it. Any CUDA program can open the memory with
 * `*ipc`. */
FARHEAP_API farheap_status farheap_register_new(farheap_job* job, size_t bytes, void** pointer,
                                                farheap_cuda_ipc* ipc, farheap_remote* remote);
/** Ends a registration, and waits for the transfers that any rank has started. Afterwards farheap does not
 * touch the memory, and any use of the handle fails the job. */
FARHEAP_API farheap_status farheap_deregister(farheap_job* job, const farheap_remote* remote);

/** Puts into registered memory at `offset` bytes, and then signals the owner unless `counter` is null. If
 * `blocking` is 0, do not change `from` until the next quiet. */
FARHEAP_API farheap_status farheap_put_remote(farheap_job* job, const farheap_remote* to, size_t offset,
                                              const void* from, size_t bytes, farheap_counter* counter,
                                              uint64_t amount, int blocking);
/** Gets from registered memory at `offset` bytes. If `blocking` is 0, the call may return sooner, and `to`
 * holds the data by the next quiet. */
FARHEAP_API farheap_status farheap_get_remote(farheap_job* job, void* to, const farheap_remote* from,
                                              size_t offset, size_t bytes, int blocking);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
