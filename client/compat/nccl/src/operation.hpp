// A call of the program that has been checked, and that a group may hold until it ends.
#pragma once

#include <nccl.h>

#include "farheap/farheap.h"

namespace farheap::nccl {

struct Operation {
  farheap_collective call;
  cudaStream_t stream;
  const void* factor_on_gpu =
      nullptr;  ///< If it is set, `call.factor` is read from here when the stream gets there.

  bool is_message() const { return call.pattern == FARHEAP_SEND || call.pattern == FARHEAP_RECEIVE; }
};

}  // namespace farheap::nccl
