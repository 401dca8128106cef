// How ranks find each other without a launcher. One rank makes a unique id, and the program, its MPI or its
// OpenSHMEM sends the id to the others.
#pragma once

#include <optional>

#include "farheap/farheap.h"
#include "nvshmem/library.h"

namespace farheap::nvshmem {

/// What a rank needs to join the job.
struct JoinOptions {
  farheap_unique_id id;
  int rank;
  int size;
};

/// Returns a new unique id in NVSHMEM's format.
nvshmemx_uniqueid_t make_unique_id();

/// Gets the options in the way that `flags` selects. Returns nothing if they are to come from the launcher.
std::optional<JoinOptions> find_join_options(unsigned flags, const nvshmemx_init_attr_t* attr);

}  // namespace farheap::nvshmem
