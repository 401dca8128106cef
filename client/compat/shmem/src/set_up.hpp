// The routines for starting and ending, memory, teams and contexts. The OpenSHMEM specification describes
// each.
#pragma once

#include "client/compat/shmem/src/handles.hpp"

namespace farheap::shmem::routines {

void init();
int init_thread(int requested, int* provided);
inline void start_pes(int /*npes*/) { init(); }
void finalize();
[[noreturn]] inline void global_exit(int status) { Runtime::get().exit_all(status); }

inline void query_thread(int* provided) { *provided = SHMEM_THREAD_MULTIPLE; }
inline int my_pe() { return Runtime::rank(); }
inline int n_pes() { return Runtime::size(); }
inline int pe_accessible(int pe) { return pe >= 0 && pe < n_pes() ? 1 : 0; }
int addr_accessible(const void* address, int pe);
void* ptr(const void* address, int pe);
void info_get_version(int* major, int* minor);
void info_get_name(char* name);
/// It is there for profilers to intercept.
inline void pcontrol(int /*level*/) {}

/// It ignores the hints, since all the heap's memory is of one kind.
void* allocate(std::size_t size, long hints = 0);
void* allocate_array(std::size_t count, std::size_t size);
void* align(std::size_t alignment, std::size_t size);
void* reallocate(void* pointer, std::size_t size);
void release(void* pointer);

int team_my_pe(shmem_team_t team);
int team_n_pes(shmem_team_t team);
int team_get_config(shmem_team_t team, long mask, shmem_team_config_t* config);
int team_translate_pe(shmem_team_t from, int pe, shmem_team_t to);
void* team_ptr(shmem_team_t team, const void* address, int pe);
int team_split_strided(shmem_team_t parent, int start, int stride, int size,
                       const shmem_team_config_t* config, long mask, shmem_team_t* team);
int team_split_2d(shmem_team_t parent, int width, const shmem_team_config_t* row_config, long row_mask,
                  shmem_team_t* row, const shmem_team_config_t* column_config, long column_mask,
                  shmem_team_t* column);
void team_destroy(shmem_team_t team);

int team_create_ctx(shmem_team_t team, long options, shmem_ctx_t* ctx);
inline int ctx_create(long options, shmem_ctx_t* ctx) {
  return team_create_ctx(SHMEM_TEAM_WORLD, options, ctx);
}
int ctx_get_team(shmem_ctx_t ctx, shmem_team_t* team);

}  // namespace farheap::shmem::routines
