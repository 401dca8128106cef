// The parts of NVSHMEM that farheap does not have. A program that uses one does not compile, and is told why.
// Here too is the one internal macro that programs are known to use.
#pragma once

#include <stdio.h>

#include "forms.h"

#define NVSHMEMI_ERROR_PRINT(...) \
  (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__))

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
// clang-format off
#define FARHEAP_NVSHMEM_NO_QUEUE_PAIRS \
  _Pragma("GCC error \"farheap does not support NVSHMEM's queue-pair API; use the calls without qp, which need no set-up\"")
#define nvshmemx_qp_handle_t FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define nvshmemx_qp_create FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define nvshmemx_qp_fence FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define nvshmemx_qp_quiet FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define NVSHMEMX_QP_ALL FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define NVSHMEMX_QP_ANY FARHEAP_NVSHMEM_NO_QUEUE_PAIRS
#define NVSHMEMX_QP_DEFAULT FARHEAP_NVSHMEM_NO_QUEUE_PAIRS

#define FARHEAP_NVSHMEM_NO_INTERNALS \
  _Pragma("GCC error \"farheap does not support programs that read NVSHMEM's internal state; use the public calls\"")
#define nvshmemi_device_state_d FARHEAP_NVSHMEM_NO_INTERNALS
#define nvshmemi_ibgda_device_state_d FARHEAP_NVSHMEM_NO_INTERNALS

#define FARHEAP_NVSHMEM_NO_TEAM_IDS \
  _Pragma("GCC error \"farheap does not support NVSHMEM's teams by unique id; split a team instead\"")
#define nvshmemx_team_uniqueid_t FARHEAP_NVSHMEM_NO_TEAM_IDS
#define nvshmemx_team_get_uniqueid FARHEAP_NVSHMEM_NO_TEAM_IDS
#define NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID FARHEAP_NVSHMEM_NO_TEAM_IDS
#define nvshmemx_team_init FARHEAP_NVSHMEM_NO_TEAM_IDS

#define nvshmemx_barrier_warpgroup \
  _Pragma("GCC error \"farheap does not support nvshmemx_barrier_warpgroup; use the warp or the block form\"")
#define nvshmemx_double2_maxloc_reduce_block \
  _Pragma("GCC error \"farheap does not support nvshmemx_double2_maxloc_reduce_block; use fcollect, and search\"")

// The names of the tile API are too common to be macros. Every use of it starts with one of these.
namespace nvshmemx {

#define FARHEAP_NVSHMEM_NO_TILES(Parameters) \
  static_assert(sizeof...(Parameters) == SIZE_MAX, \
                "farheap does not support NVSHMEM's tile API; use the collectives on contiguous memory");
#define FARHEAP_NVSHMEM_TILE_TYPE(name) template <class... Any> struct name { FARHEAP_NVSHMEM_NO_TILES(Any) };
#define FARHEAP_NVSHMEM_TILE_CALL(name) \
  template <class... Any> FARHEAP_NVSHMEM_SPACES auto name(Any...) { FARHEAP_NVSHMEM_NO_TILES(Any) }

FARHEAP_NVSHMEM_TILE_TYPE(Tensor)
FARHEAP_NVSHMEM_TILE_TYPE(Layout)
FARHEAP_NVSHMEM_TILE_TYPE(shape)
FARHEAP_NVSHMEM_TILE_TYPE(stride)
FARHEAP_NVSHMEM_TILE_CALL(make_layout)
FARHEAP_NVSHMEM_TILE_CALL(make_shape)
FARHEAP_NVSHMEM_TILE_CALL(make_stride)

}  // namespace nvshmemx
// clang-format on
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
