// The driver's errors that farheap itself has no name for.
#pragma once

#include "common/cuda/driver.hpp"

namespace farheap::stand_in {

using cuda::Result;

inline constexpr Result kNotInitialized = 3;
inline constexpr Result kInvalidDevice = 101;
inline constexpr Result kInvalidContext = 201;
inline constexpr Result kPeerAccessUnsupported = 217;
inline constexpr Result kUnsupportedPtx = 222;
inline constexpr Result kInvalidHandle = 400;
inline constexpr Result kNotFound = 500;
inline constexpr Result kIllegalAddress = 700;
inline constexpr Result kTooManyPeers = 711;
inline constexpr Result kAlreadyPinned = 712;
inline constexpr Result kNotPinned = 713;
inline constexpr Result kNotSupported = 801;
inline constexpr Result kGpuRequiresReset = 999;

/// An entry point returns it as its result. If a stream's work throws it, it is a fault.
struct Refusal {
  Result result;
};

/// Throws `otherwise` unless the condition holds.
inline void require(bool condition, Result otherwise = cuda::kInvalidValue) {
  if (!condition) throw Refusal{otherwise};
}

}  // namespace farheap::stand_in
