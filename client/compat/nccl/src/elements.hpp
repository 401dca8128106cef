// NCCL's types and operators in farheap's terms.
#pragma once

#include <nccl.h>

#include <cstddef>

#include "farheap/farheap.h"

namespace farheap::nccl {

// These two throw if NCCL has no such number.
farheap_type type_of(ncclDataType_t type);
farheap_reduce reduction_of(ncclRedOp_t op);

std::size_t size_of(farheap_type type);
/// Returns the factor of a premultiplied sum, from one element in host memory.
double factor_of(const void* scalar, farheap_type type);

}  // namespace farheap::nccl
