// Makes the processes of a trial the PEs of NVSHMEM, or of farheap's layer for it.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include "group.hpp"

namespace peers {

inline void join_nvshmem(const Group& group) {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  require(!group.leads() || nvshmemx_get_uniqueid(&id) == 0, "make a unique id");
  id = group.of_leader(id);
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(group.rank(), group.size(), &id, &attributes);
  require(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0, "join");
}

}  // namespace peers
