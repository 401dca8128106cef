#include "client/compat/nccl/src/premultipliers.hpp"

#include "client/compat/nccl/src/elements.hpp"
#include "common/failure.hpp"

namespace farheap::nccl {

ncclRedOp_t Premultipliers::add(const void* scalar, farheap_type type, ncclScalarResidence_t residence) {
  if (scalar == nullptr) throw Failure(Code::invalid_argument, "the scalar is null");
  const Factor factor = residence == ncclScalarDevice ? Factor{type, 0, scalar}
                                                      : Factor{type, factor_of(scalar, type), nullptr};
  const std::scoped_lock lock(mutex_);
  int number = ncclNumOps;
  while (factors_.contains(number)) ++number;
  factors_.emplace(number, factor);
  return static_cast<ncclRedOp_t>(number);
}

void Premultipliers::remove(ncclRedOp_t op) {
  const std::scoped_lock lock(mutex_);
  if (factors_.erase(op) == 0)
    throw Failure(Code::invalid_argument, "this communicator has not made an operator ",
                  static_cast<int>(op));
}

void Premultipliers::apply(ncclRedOp_t op, Operation& operation) const {
  const std::scoped_lock lock(mutex_);
  const auto found = factors_.find(op);
  if (found == factors_.end()) {
    operation.call.reduce = reduction_of(op);
    return;
  }
  const auto [type, value, on_gpu] = found->second;
  if (type != operation.call.type)
    throw Failure(Code::invalid_argument, "the operator was made for another data type");
  operation.call.reduce = FARHEAP_PREMULTIPLIED_SUM;
  operation.call.factor = value;
  operation.factor_on_gpu = on_gpu;
}

}  // namespace farheap::nccl
