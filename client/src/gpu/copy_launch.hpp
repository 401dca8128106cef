// Divides copies on the direct path among the threads of the library's kernels.
#pragma once

#include <span>

#include "client/src/gpu/kernel_calls.hpp"
#include "common/cuda/kernels.hpp"

namespace farheap::client {

/// A kernel's argument, and the grid that suits it.
template <class Call>
struct CopyLaunch {
  Call call;
  cuda::Shape shape;
};

/// Plans the copy of `rows`, which has at least one byte. The addresses, here and below, are those at which
/// the memory is mapped. Only a copy within one GPU may take the whole GPU.
CopyLaunch<CopyCall> plan_copy(const farheap_strided& rows, bool is_within_gpu);
/// Plans from 1 to `BatchCall::kMostCopies` copies within one GPU.
CopyLaunch<BatchCall> plan_batch(std::span<const farheap_transfer> copies);

}  // namespace farheap::client
