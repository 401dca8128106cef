// What a `farheap_request` stands for.
#pragma once

#include <algorithm>

#include "farheap/farheap.h"
#include "farheap/impl/ring.hpp"

namespace farheap::client {

/// How many operations host threads had started at some time.
struct OperationCounts {
  impl::Ticket commands;
  std::uint64_t gpu_copies;  ///< as `CopyQueue::started` counts them

  /// Without copies, the request is the ticket. Otherwise it holds a flag and the low bits of both counts.
  farheap_request pack() const {
    if (gpu_copies == 0) return commands;
    return kHasCopies | (gpu_copies & kCopyMask) << kCommandBits | (commands & kCommandMask);
  }

  /// Returns the latest counts up to `now` that give this request. For a very old request those are too high,
  /// which only makes it stand for more operations.
  static OperationCounts unpack(farheap_request request, const OperationCounts& now) {
    if ((request & kHasCopies) == 0 || now.gpu_copies == 0) return {request, 0};
    const std::uint64_t later_commands = (now.commands - request) & kCommandMask;
    const std::uint64_t later_copies = (now.gpu_copies - (request >> kCommandBits)) & kCopyMask;
    return {now.commands - later_commands, now.gpu_copies - std::min(later_copies, now.gpu_copies)};
  }

 private:
  static constexpr unsigned kCommandBits = 36;
  static constexpr std::uint64_t kHasCopies = std::uint64_t{1} << 63U;
  static constexpr std::uint64_t kCommandMask = (std::uint64_t{1} << kCommandBits) - 1;
  static constexpr std::uint64_t kCopyMask = (kHasCopies >> kCommandBits) - 1;
};

}  // namespace farheap::client
