#include "client/compat/nccl/src/elements.hpp"

#include <array>
#include <cstring>

#include "common/failure.hpp"
#include "farheap/impl/collectives/accumulator.hpp"

namespace farheap::nccl {

farheap_type type_of(ncclDataType_t type) {
  static constexpr std::array<farheap_type, ncclNumTypes> kTypes{
      FARHEAP_INT8,   FARHEAP_UINT8,    FARHEAP_INT32,         FARHEAP_UINT32,
      FARHEAP_INT64,  FARHEAP_UINT64,   FARHEAP_HALF,          FARHEAP_FLOAT,
      FARHEAP_DOUBLE, FARHEAP_BFLOAT16, FARHEAP_FLOAT8_E4M3FN, FARHEAP_FLOAT8_E5M2};
  const auto index = static_cast<std::size_t>(type);
  if (index >= kTypes.size())
    throw Failure(Code::invalid_argument, "there is no data type ", static_cast<int>(type));
  return kTypes.at(index);
}

farheap_reduce reduction_of(ncclRedOp_t op) {
  static constexpr std::array<farheap_reduce, ncclNumOps> kReductions{
      FARHEAP_SUM, FARHEAP_PRODUCT, FARHEAP_MAX, FARHEAP_MIN, FARHEAP_AVERAGE};
  const auto index = static_cast<std::size_t>(op);
  if (index >= kReductions.size())
    throw Failure(Code::invalid_argument, "this communicator has no operator ", static_cast<int>(op));
  return kReductions.at(index);
}

std::size_t size_of(farheap_type type) { return impl::size_of(type); }

/// Products of integers wrap around, so an unsigned factor can be read as the signed one, which is smaller.
double factor_of(const void* scalar, farheap_type type) {
  double factor = 0;
  impl::with_element_type(type, [&]<class T>(T element) {
    std::memcpy(&element, scalar, sizeof element);
    if constexpr (std::is_integral_v<T>) {
      factor = static_cast<double>(static_cast<std::make_signed_t<T>>(element));
    } else {
      impl::Wide<T> wide = 0;
      impl::Conversions::widen<1>(&wide, &element, type);
      factor = wide;
    }
  });
  return factor;
}

}  // namespace farheap::nccl
