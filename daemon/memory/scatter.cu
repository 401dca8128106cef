// The kernel with which a `Scatterer` writes many values at once.
#include "daemon/memory/scatter_call.hpp"

extern "C" __global__ void scatter(farheap::daemon::ScatterCall call) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= call.count) return;
  const auto [place, bits] = call.values[index];
  if (call.width == 8) *static_cast<volatile std::uint64_t*>(place) = bits;
  if (call.width == 4) *static_cast<volatile std::uint32_t*>(place) = static_cast<std::uint32_t>(bits);
  if (call.width == 2) *static_cast<volatile std::uint16_t*>(place) = static_cast<std::uint16_t>(bits);
  if (call.width == 1) *static_cast<volatile std::uint8_t*>(place) = static_cast<std::uint8_t>(bits);
}
