// How the `number` of a `Fault` identifies a team's barrier, and the call that the barrier belongs to.
// Kernels compile this in, so any change to it needs a new `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/ring.hpp"

namespace farheap::impl {

/// From the highest bit down, an id holds `Fault::kOtherTeam`, the call, `kRelayed`, and the barrier's
/// number.
struct BarrierId {
  /// The calls that have a barrier but no `farheap_pattern`.
  enum Call : std::uint8_t {
    split_strided = 14,
    split_2d,
    split_by_node,
    split_by_gpu_access,
    reserve_scratch,
    unknown_call
  };

  static constexpr std::uint32_t kCallMask = 31;
  static constexpr int kCallAt = 26;
  /// Set if the awaited rank only forwards the flags of other ranks, and so may itself be waiting.
  static constexpr std::uint32_t kRelayed = 1U << 25;
  static constexpr std::uint32_t kNumberMask = kRelayed - 1;

  /// Returns the id. Only the low bits of `call` and `barrier` are kept. `label` is 0 or `Fault::kOtherTeam`.
  FARHEAP_ANYWHERE static std::uint32_t pack(std::uint32_t label, std::uint64_t call, std::uint64_t barrier) {
    return label | (static_cast<std::uint32_t>(call) & kCallMask) << kCallAt |
           (static_cast<std::uint32_t>(barrier) & kNumberMask);
  }
};

}  // namespace farheap::impl
