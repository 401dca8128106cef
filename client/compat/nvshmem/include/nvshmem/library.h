// What libfarheap-nvshmem exports: NVSHMEM's constants, types and host-only calls, and what the rest of the
// headers need of it. Nothing here needs the CUDA Toolkit.
#pragma once

// NOLINTBEGIN(modernize-*, readability-identifier-naming): the names are NVSHMEM's.
#include <stddef.h>
#include <stdint.h>

#include "farheap/farheap.h"
#include "farheap/impl/job_context.hpp"

// The release of NVSHMEM whose interface this is.
#define NVSHMEM_MAJOR_VERSION 1
#define NVSHMEM_MINOR_VERSION 3
#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 4
#define NVSHMEM_VENDOR_PATCH_VERSION 5
#define NVSHMEM_VENDOR_VERSION \
  (NVSHMEM_VENDOR_MAJOR_VERSION * 10000 + NVSHMEM_VENDOR_MINOR_VERSION * 100 + NVSHMEM_VENDOR_PATCH_VERSION)
#define NVSHMEM_VENDOR_STRING "farheap"
#define NVSHMEM_MAX_NAME_LEN 256

enum nvshmemx_cmp_type_t {
  NVSHMEM_CMP_EQ,
  NVSHMEM_CMP_NE,
  NVSHMEM_CMP_GT,
  NVSHMEM_CMP_LE,
  NVSHMEM_CMP_LT,
  NVSHMEM_CMP_GE
};
enum nvshmemx_signal_op_t { NVSHMEM_SIGNAL_SET = 9, NVSHMEM_SIGNAL_ADD };
enum { NVSHMEM_THREAD_SINGLE, NVSHMEM_THREAD_FUNNELED, NVSHMEM_THREAD_SERIALIZED, NVSHMEM_THREAD_MULTIPLE };

enum nvshmemx_init_status_t {
  NVSHMEM_STATUS_NOT_INITIALIZED,
  NVSHMEM_STATUS_IS_BOOTSTRAPPED,  ///< in the job, with no GPU chosen yet
  NVSHMEM_STATUS_IS_INITIALIZED,
  NVSHMEM_STATUS_LIMITED_MPG,
  NVSHMEM_STATUS_FULL_MPG,
  NVSHMEM_STATUS_INVALID = INT32_MAX
};

enum nvshmemx_status {
  NVSHMEMX_SUCCESS,
  NVSHMEMX_ERROR_INVALID_VALUE,
  NVSHMEMX_ERROR_OUT_OF_MEMORY,
  NVSHMEMX_ERROR_NOT_SUPPORTED,
  NVSHMEMX_ERROR_SYMMETRY,
  NVSHMEMX_ERROR_GPU_NOT_SELECTED,
  NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED,
  NVSHMEMX_ERROR_INTERNAL
};

enum {
  NVSHMEMX_INIT_THREAD_PES = 1,
  NVSHMEMX_INIT_WITH_MPI_COMM = 2,
  NVSHMEMX_INIT_WITH_SHMEM = 4,
  NVSHMEMX_INIT_WITH_UNIQUEID = 8
};

typedef int32_t nvshmem_team_t;
typedef nvshmem_team_t nvshmemx_team_t;
enum nvshmem_team_id_t {
  NVSHMEM_TEAM_INVALID = -1,
  NVSHMEM_TEAM_WORLD,
  NVSHMEM_TEAM_SHARED,
  NVSHMEMX_TEAM_NODE,
  NVSHMEMX_TEAM_SAME_MYPE_NODE,
  NVSHMEM_TEAM_WORLD_INDEX = NVSHMEM_TEAM_WORLD,
  NVSHMEM_TEAM_SHARED_INDEX,
  NVSHMEM_TEAM_NODE_INDEX,
  NVSHMEM_TEAM_SAME_MYPE_NODE_INDEX
};

// clang-format off
typedef struct {
  int version;
  int num_contexts;
} nvshmem_team_config_t;
#define NVSHMEM_TEAM_CONFIG_INITIALIZER {1, 0}
#define NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS 1L

/// Names a job, and holds its secret.
typedef struct {
  int version;
  char internal[124];
} nvshmemx_uniqueid_t;
#define NVSHMEMX_UNIQUEID_INITIALIZER {0, {}}

typedef struct {
  int version;
  nvshmemx_uniqueid_t* id;
  int myrank;
  int nranks;
} nvshmemx_uniqueid_args_t;
#define NVSHMEMX_UNIQUEID_ARGS_INITIALIZER {1, NULL, -1, -1}

typedef struct {
  int version;
  nvshmemx_uniqueid_args_t uid_args;
} nvshmemx_init_args_t;
#define NVSHMEMX_INIT_ARGS_INITIALIZER {1, NVSHMEMX_UNIQUEID_ARGS_INITIALIZER}

/// Programs leave it uninitialised, so only the field that the flags name is read.
typedef struct {
  int version;
  void* mpi_comm;
  nvshmemx_init_args_t args;
} nvshmemx_init_attr_t;
#define NVSHMEMX_INIT_ATTR_INITIALIZER {1, NULL, NVSHMEMX_INIT_ARGS_INITIALIZER}
// clang-format on

/// What kernels know of the job. Each module has a copy, which the library fills in. A change to it is a new
/// FARHEAP_LAYOUT.
struct farheap_nvshmem_kernel_state {
  /// Of size 0 while the library has no GPU. Here, unlike in global memory, it stays cached across a fence.
  farheap::impl::JobContext table;
  farheap::impl::Peer first_peers[farheap::impl::kPeersAfterContext];  ///< as of the first allocation
  const farheap_device_team* teams;  ///< FARHEAP_NVSHMEM_TEAMS of them, by number; of size 0 if there is none
  uint64_t* exit_word;               ///< gets FARHEAP_NVSHMEM_EXIT and the status of a global exit
  char* kernel_error;                ///< FARHEAP_NVSHMEM_ERROR_BYTES bytes, for why a kernel failed
};
#define FARHEAP_NVSHMEM_ERROR_BYTES 240
#define FARHEAP_NVSHMEM_TEAMS 1024
#define FARHEAP_NVSHMEM_EXIT (uint64_t{1} << 32)

struct CUmod_st;
struct CUlib_st;
struct CUstream_st;

extern "C" {
#pragma GCC visibility push(default)

void nvshmem_init();
int nvshmem_init_thread(int requested, int* provided);
void nvshmem_query_thread(int* provided);
void nvshmem_finalize();
int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attr);
/// It returns an error where `nvshmemx_init_attr` ends the process.
int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t* attr);
void nvshmemx_hostlib_finalize();
int nvshmemx_init_status();
int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id);
int nvshmemx_set_attr_uniqueid_args(int rank, int size, const nvshmemx_uniqueid_t* id,
                                    nvshmemx_init_attr_t* attr);
int nvshmemx_set_attr_mpi_comm_args(void* mpi_comm, nvshmemx_init_attr_t* attr);

int nvshmemx_cumodule_init(CUmod_st* module);
int nvshmemx_cumodule_finalize(CUmod_st* module);
int nvshmemx_culibrary_init(CUlib_st* library);
int nvshmemx_culibrary_finalize(CUlib_st* library);

void* nvshmem_malloc(size_t size);
void* nvshmem_calloc(size_t count, size_t size);
void* nvshmem_align(size_t alignment, size_t size);
void* nvshmem_realloc(void* pointer, size_t size);
void nvshmem_free(void* pointer);
int nvshmemx_buffer_register(void* buffer, size_t size);
int nvshmemx_buffer_unregister(void* buffer);
void nvshmemx_buffer_unregister_all();
void* nvshmemx_buffer_register_symmetric(void* buffer, size_t size, int flags);
int nvshmemx_buffer_unregister_symmetric(void* pointer, size_t size);

int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride, int size,
                               const nvshmem_team_config_t* config, long mask, nvshmem_team_t* team);
int nvshmem_team_split_2d(nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
                          long x_mask, nvshmem_team_t* x_team, const nvshmem_team_config_t* y_config,
                          long y_mask, nvshmem_team_t* y_team);
void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t* config);
void nvshmem_team_destroy(nvshmem_team_t team);

// The remaining functions are for the other headers, not for programs. `call` is the name of the program's
// call, for error messages.

int farheap_nvshmem_my_pe();
int farheap_nvshmem_n_pes();
/// Returns the job. It also binds the GPU if the program has chosen one, or if the call `needs_gpu`.
farheap_job* farheap_nvshmem_job(const char* call, bool needs_gpu);
/// Returns the team, or null if no team has that number.
farheap_team* farheap_nvshmem_team(const char* call, nvshmem_team_t team);
/// Runs a collective on this thread if `stream` is null, and otherwise on the stream that it points to.
void farheap_nvshmem_run(const char* call, nvshmem_team_t team, const farheap_collective* collective,
                         CUstream_st* const* stream);
/// Ends every rank's process with `status`.
[[noreturn]] void farheap_nvshmem_exit_all(int status);
/// Prints `reason`, fails the job and ends the process.
[[noreturn]] void farheap_nvshmem_die(const char* call, const char* reason);
/// Writes a line to standard error that names this rank and the call.
void farheap_nvshmem_log(const char* call, const char* text);

/// Starts to copy the state into one module, and returns whether it could.
typedef bool (*farheap_nvshmem_upload)(const farheap_nvshmem_kernel_state* state, CUstream_st* stream);
/// Registers a module. The library calls `upload` whenever the state changes. Compiled programs link against
/// this name and the next, so both must stay.
void farheap_nvshmem_enrol(uint32_t layout, farheap_nvshmem_upload upload);
/// Unregisters a module.
void farheap_nvshmem_withdraw(farheap_nvshmem_upload upload);

#pragma GCC visibility pop
}
// NOLINTEND(modernize-*, readability-identifier-naming)
