// How ranks find each other without a launcher's help: one makes a unique id, and the program, its MPI or its
// OpenSHMEM hands it round.
#pragma once

#include <optional>

#include "farheap/farheap.h"
#include "nvshmem/library.h"

namespace farheap::nvshmem {

struct JoinOptions {
  farheap_unique_id id;
  int rank;
  int size;
};

nvshmemx_uniqueid_t make_unique_id();

/// Empty if the launcher's variables are to say.
std::optional<JoinOptions> find_join_options(unsigned flags, const nvshmemx_init_attr_t* attr);

}  // namespace farheap::nvshmem
