/** @file
 * The C interface for memory that outlives processes, and for processes that come and go: named regions,
 * exports and messages. None of it needs a job. docs/endpoints.md is the guide.
 *
 * Any number of threads may use an endpoint, its regions and its operations. They can be closed in any
 * order. */
#ifndef FARHEAP_ENDPOINT_H
#define FARHEAP_ENDPOINT_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "farheap/farheap.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Endpoints ---- */

/** A process's attachment to its daemon. It binds the first GPU that it uses. */
typedef struct farheap_endpoint farheap_endpoint;

/** The options of `farheap_attach`. Zero the struct and set `struct_size`. */
typedef struct farheap_endpoint_options {
  /** Must be `sizeof(farheap_endpoint_options)`. */
  size_t struct_size;
  /** The path of the daemon's socket. The defaults are those of `farheap_options`. */
  const char* socket;
  /** The name under which other endpoints find this one for messages. By default it has none. */
  const char* name;
  /** Callbacks for logging and for interrupting waits. */
  farheap_hooks hooks;
} farheap_endpoint_options;

/** Attaches this process to its daemon. `options` may be null. */
FARHEAP_API farheap_status farheap_attach(const farheap_endpoint_options* options,
                                          farheap_endpoint** endpoint);
/** Gives each rank of a job an endpoint that knows the other ranks' endpoints. Every rank must call it.
 * The endpoint may outlive the job. It uses `hooks`, or the job's hooks if that is null. */
FARHEAP_API farheap_status farheap_attach_ranks(farheap_job* job, const farheap_hooks* hooks,
                                                farheap_endpoint** endpoint);
/** Withdraws the endpoint's exports, and fails its unfinished operations. Regions stay mapped until they
 * are closed. You can call it more than once, and also while other threads wait, which it wakes. */
FARHEAP_API void farheap_detach(farheap_endpoint* endpoint);
/** Detaches and frees `endpoint`, which may be null. */
FARHEAP_API void farheap_endpoint_close(farheap_endpoint* endpoint);

/* ---- Operations ---- */

/** An asynchronous operation: a batch of transfers, a send, a receive, or a wait for a counter. */
typedef struct farheap_operation farheap_operation;

/** Waits for the operation to end, and returns its result. It returns FARHEAP_TIMED_OUT if `timeout_ns`
 * passes first, so a timeout of 0 polls. For a receive, FARHEAP_OK delivers the message to the program. */
FARHEAP_API farheap_status farheap_operation_wait(farheap_operation* operation, uint64_t timeout_ns);
/** Gives a file descriptor that becomes readable when the operation ends. The caller must close it. */
FARHEAP_API farheap_status farheap_operation_descriptor(farheap_operation* operation, int* descriptor);
/** Ends the operation with FARHEAP_CANCELLED. A wait reports that result once nothing uses the operation's
 * memory any more. This call itself waits for no other process.
 *
 * A receive can be cancelled until its message has been delivered to the program, and the message then
 * goes to the next receive. A send can be cancelled until its last byte has left. Puts and gets always
 * run to their end. */
FARHEAP_API void farheap_operation_cancel(farheap_operation* operation);
/** Cancels the operation, waits until it has ended, and frees it. `operation` may be null. The buffers of
 * a receive must stay valid until this call returns, unless a wait has already reported the end of the
 * receive. */
FARHEAP_API void farheap_operation_close(farheap_operation* operation);

/* ---- Regions. A named region belongs to its node, and an export to its process. ---- */

/** A named region or an export that this process has open. */
typedef struct farheap_region farheap_region;

/** Describes a new region or export. Zero the struct and set `struct_size`. */
typedef struct farheap_region_options {
  /** Must be `sizeof(farheap_region_options)`. */
  size_t struct_size;
  /** A name of up to 255 bytes. Each user has separate names. An export does not need a name. */
  const char* name;
  /** The size of the region. */
  size_t bytes;
  /** Whether the region is in host or GPU memory. */
  farheap_memory memory;
  /** The name or number of a group whose members may read and write the region. By default there is none. */
  const char* group;
} farheap_region_options;

/** Reserves the name, and maps zeroed memory. No other process sees the region until it is published. If
 * the region is closed or this process ends before that, the region is removed. */
FARHEAP_API farheap_status farheap_region_create(farheap_endpoint* endpoint,
                                                 const farheap_region_options* options,
                                                 farheap_region** region);
/** Makes the region visible under its name. If the region is on a GPU, the call first waits for this
 * process's GPU work. The region then lives until it is removed, or until `time_to_live_ns` has passed if
 * that is not 0. */
FARHEAP_API farheap_status farheap_region_publish(farheap_region* region, uint64_t time_to_live_ns);
/** Removes a named region, and frees its name. A process that has the region open keeps its mapping, but
 * its calls return FARHEAP_REMOVED. */
FARHEAP_API farheap_status farheap_region_remove(farheap_endpoint* endpoint, const char* name);

/** Offers memory and a counter to other processes, until the region is closed or this process ends. If
 * `own` is null, the memory is new and zeroed. Otherwise `own` must be memory that `farheap_register`
 * accepts, and `options->memory` is ignored. */
FARHEAP_API farheap_status farheap_region_export(farheap_endpoint* endpoint,
                                                 const farheap_region_options* options, void* own,
                                                 farheap_region** region);

/** Opens a named region or an export on any node. It waits up to `timeout_ns` for the name to be
 * published. `owner` is the name or number of the user who made the region, or null for this user. */
FARHEAP_API farheap_status farheap_region_open(farheap_endpoint* endpoint, const char* name,
                                               const char* owner, uint64_t timeout_ns,
                                               farheap_region** region);
/** Opens the region whose `farheap_region_info` has this `handle`. It returns FARHEAP_STALE if that region
 * does not exist any more. */
FARHEAP_API farheap_status farheap_region_open_handle(farheap_endpoint* endpoint, const char* handle,
                                                      farheap_region** region);
/** Stops using the region, but keeps its mapping. An export is withdrawn, and farheap then does not touch
 * its memory. You can call it more than once, and also while other threads use the region. */
FARHEAP_API void farheap_region_release(farheap_region* region);
/** Releases the region, unmaps it, and frees `region`, which may be null. */
FARHEAP_API void farheap_region_close(farheap_region* region);

/** Describes an open region. The pointers are valid until the region is closed. */
typedef struct farheap_region_info {
  const char* name; /**< The region's name, which is empty if it has none. */
  /** Letters, digits and dashes that identify the region. Send it in any way. */
  const char* handle;
  const char* node;      /**< The name of the node that holds the memory. */
  void* data;            /**< The memory, or null if it is not mapped into this process. */
  size_t bytes;          /**< The size of the region. */
  farheap_memory memory; /**< Whether the region is in host or GPU memory. */
  /** The ordinal of the GPU that can address `data`, which is the endpoint's GPU. It is -1 if `data` is
   * not GPU memory. */
  int gpu;
} farheap_region_info;

/** Returns the region's description, or null for a null region. */
FARHEAP_API const farheap_region_info* farheap_region_describe(const farheap_region* region);
/** Returns an error if this process has learned that the region is gone. This is also how the host learns
 * why a call in a kernel returned false. */
FARHEAP_API farheap_status farheap_region_check(farheap_region* region);

/** One transfer between a region and local memory. */
typedef struct farheap_block {
  size_t offset; /**< The position in the region, in bytes. */
  void* local;   /**< The local buffer, in host or GPU memory. */
  size_t bytes;  /**< The length of the transfer. */
} farheap_block;

/** Copies all the blocks into the region, and then adds `signal` to the counter if the region is an
 * export. If any block is invalid, none is started. If `operation` is null, the call returns when all
 * this has taken effect.
 *
 * The daemon and the NIC copy local memory that this endpoint has exported. The calling thread copies any
 * other local memory. */
FARHEAP_API farheap_status farheap_region_put(farheap_region* region, const farheap_block* blocks,
                                              size_t count, uint64_t signal, farheap_operation** operation);
/** Like `farheap_region_put`, but it copies out of the region. A get into memory that this endpoint has
 * not exported has finished when the call returns. */
FARHEAP_API farheap_status farheap_region_get(farheap_region* region, const farheap_block* blocks,
                                              size_t count, uint64_t signal, farheap_operation** operation);
/** Applies an atomic to the word at `offset`, and returns when it has taken effect. `update->word` is
 * ignored. Unless `old` is null, it must be host memory, and receives the word's previous value. */
FARHEAP_API farheap_status farheap_region_apply(farheap_region* region, size_t offset,
                                                const farheap_update* update, void* old);

/** Reads the counter of this process's own export. The data of every signal that the value includes is
 * visible to the caller. */
FARHEAP_API farheap_status farheap_region_count(farheap_region* region, uint64_t* value);
/** Starts an operation that ends when the counter of this process's own export is at least `at_least`. The
 * data of every signal that the counter includes is then visible. */
FARHEAP_API farheap_status farheap_region_expect(farheap_region* region, uint64_t at_least,
                                                 farheap_operation** operation);

/** The handle through which kernels use a region. farheap/region.cuh wraps it. It works until the region
 * is closed or a call through it fails. */
typedef struct farheap_device_region {
  /** The handle through which the region's operations are queued. */
  farheap_device device;
  /** As in `farheap_region_info`, except that it is null for the program's own exported host memory. */
  void* data;
  /** The size of the region. */
  size_t bytes;
  /** An address that stands for the region in operations. Nothing is mapped there. */
  unsigned char* far_data;
  /** An address that stands for the export's counter in operations. Nothing is mapped there. */
  farheap_counter* far_counter;
  /** The export's counter in the process that exports it, and null in any other. */
  farheap_counter* own_counter;
} farheap_device_region;

/** Gives the handle that kernels need. `layout` is as for `farheap_device_handle`. */
FARHEAP_API farheap_status farheap_region_device(farheap_region* region, uint32_t layout,
                                                 farheap_device_region* device);

/* ---- Messages between the endpoints of one user. One sender's messages are matched in order. ---- */

/** Identifies an endpoint on any node for as long as that endpoint is attached. It is a plain number, so
 * you can send it in any way. */
typedef uint64_t farheap_peer;
/** Makes a receive accept a message from any sender. */
#define FARHEAP_ANY_PEER 0

/** Gives the number by which other endpoints can send to this one. */
FARHEAP_API farheap_status farheap_self(farheap_endpoint* endpoint, farheap_peer* self);
/** Finds the endpoint that has this name, and connects to it. It waits up to `timeout_ns` for such an
 * endpoint to attach. */
FARHEAP_API farheap_status farheap_connect(farheap_endpoint* endpoint, const char* name, uint64_t timeout_ns,
                                           farheap_peer* peer);
/** Gives the endpoint of `rank`. `endpoint` must come from `farheap_attach_ranks`. */
FARHEAP_API farheap_status farheap_peer_of_rank(farheap_endpoint* endpoint, int rank, farheap_peer* peer);

/** One buffer of a message. A message has up to 4,096 parts, whose bytes are sent one after another. */
typedef struct farheap_part {
  void* data;   /**< Host or GPU memory. */
  size_t bytes; /**< The length of the buffer. */
} farheap_part;

/** Starts to send a message. If the send succeeds and the peer stays alive, the peer can receive the
 * message exactly once.
 *
 * A send of up to 8 KiB ends when the message is in the peer's inbox. A longer send ends when a receive
 * has taken the message. While the peer has 256 messages from this endpoint that it has not received,
 * later messages wait in this process. */
FARHEAP_API farheap_status farheap_send(farheap_endpoint* endpoint, farheap_peer to, uint64_t tag,
                                        const farheap_part* parts, size_t count,
                                        farheap_operation** operation);
/** Starts to receive the first message from `from` whose tag equals `tag` in the bits where `mask` is 1.
 * The message fills the parts in order. If `parts` is null, the library provides host memory.
 *
 * A message that does not fit fails the operation, and stays available for another receive. The loss of a
 * peer fails only the receives that name that peer. */
FARHEAP_API farheap_status farheap_receive(farheap_endpoint* endpoint, farheap_peer from, uint64_t tag,
                                           uint64_t mask, const farheap_part* parts, size_t count,
                                           farheap_operation** operation);

/** A received message. Its pointers are valid until the operation is closed. */
typedef struct farheap_message {
  farheap_peer sender; /**< The endpoint that sent it. */
  uint64_t tag;        /**< The tag that it was sent with. */
  size_t bytes;        /**< Its total length. */
  /** The parts as they were sent. Their `data` is null unless the library provided the memory. */
  const farheap_part* parts;
  size_t count; /**< The number of parts. */
} farheap_message;

/** Returns the message of a receive that has succeeded, which delivers it to the program. It returns null
 * for any other operation. */
FARHEAP_API const farheap_message* farheap_operation_message(farheap_operation* operation);
/** Waits like `farheap_operation_wait`, but does not deliver the message: cancelling or closing the
 * receive still passes the message to the next receive. It is for bindings whose own code can fail or be
 * interrupted before the program has the result.
 *
 * Unless `message` is null, `*message` receives the message of a receive that has succeeded, and
 * otherwise null. */
FARHEAP_API farheap_status farheap_operation_peek(farheap_operation* operation, uint64_t timeout_ns,
                                                  const farheap_message** message);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
