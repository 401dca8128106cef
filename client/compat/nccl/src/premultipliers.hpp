// The operators that ncclRedOpCreatePreMulSum has made for one communicator.
#pragma once

#include <map>
#include <mutex>

#include "client/compat/nccl/src/operation.hpp"

namespace farheap::nccl {

/// Any thread may use it.
class Premultipliers {
 public:
  ncclRedOp_t add(const void* scalar, farheap_type type, ncclScalarResidence_t residence);
  void remove(ncclRedOp_t op);
  /// Gives `operation` the operator `op`, which is one of these or one of NCCL's own.
  void apply(ncclRedOp_t op, Operation& operation) const;

 private:
  struct Factor {
    farheap_type type;
    double value;
    const void* on_gpu;
  };

  mutable std::mutex mutex_;
  std::map<int, Factor> factors_;
};

}  // namespace farheap::nccl
