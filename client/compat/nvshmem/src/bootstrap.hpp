// How ranks that were not started by `farheap run` find each other: one makes up a job's name and secret, and
// the program, its MPI or its OpenSHMEM hands them round.
#pragma once

#include <optional>
#include <string>

#include "nvshmem/library.h"

namespace farheap::nvshmem {

struct Place {
  std::string name;
  std::string secret;
  int rank;
  int size;
};

nvshmemx_uniqueid_t make_unique_id();

/// Empty if the launcher's variables are to say.
std::optional<Place> find_place(unsigned flags, const nvshmemx_init_attr_t* attr);

}  // namespace farheap::nvshmem
