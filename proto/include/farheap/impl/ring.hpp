// The memory that a rank shares with its daemon: a queue of commands, and the job's status word.
// Kernels compile this in, so a change to it is a new `kLayoutVersion`.
#pragma once

#include "farheap/impl/commands.hpp"

namespace farheap::impl {

/// Commands are numbered from 0 in the order in which their places were reserved.
using Ticket = std::uint64_t;

struct Ring {
  static constexpr std::uint64_t kSlots = 1024;
  static constexpr std::uint64_t kStagingBytes = 4096;

  /// Written by the daemon. The slots of tickets below `consumed` can be used again.
  alignas(128) Ticket consumed;
  /// Written by the daemon. Commands below `completed` have taken effect at their targets.
  Ticket completed;

  /// Written by the daemon. While it is not 0, a host producer rings the doorbell after publishing.
  alignas(128) std::uint64_t asleep;

  /// 0 while the job is well, else a `Fault`. Every wait watches it. Only a rank's host ring uses its own.
  alignas(128) std::uint64_t status;
  /// The library's own. While it is not 0 a failure handler has yet to return, and failed streams wait for
  /// it.
  std::uint64_t holds_streams;
  /// The library's own. It is not 0 once the process is ending and kernels that have halted are to exit.
  std::uint64_t ends_kernels;

  /// Written by the daemon for the one after it. Commands from `completed` up to here may have taken effect.
  alignas(128) Ticket taken;

  alignas(4096) Slot slots[kSlots];
  /// Written by the daemon: one more than the last awaited ticket whose local side it has finished with.
  Ticket answered[kSlots];
  /// Written by producers: one more than the last ticket whose answer they have taken out of staging.
  Ticket collected[kSlots];
  unsigned char staging[kSlots][kStagingBytes];

  FARHEAP_ANYWHERE static constexpr std::uint64_t index(Ticket ticket) { return ticket % kSlots; }
  /// The first lap's mark is set, so a zeroed ring is empty.
  FARHEAP_ANYWHERE static constexpr std::uint64_t mark(Ticket ticket) {
    return ticket / kSlots % 2 == 0 ? Slot::kMark : 0;
  }
};

static_assert(sizeof(Slot) == 64);
#ifndef __CUDACC_RTC__  // which has no offsetof
static_assert(offsetof(Ring, completed) == 8 && offsetof(Ring, asleep) == 128 &&
              offsetof(Ring, status) == 256 && offsetof(Ring, taken) == 384);
static_assert(offsetof(Ring, slots) == 4096 && offsetof(Ring, answered) == 69632);
static_assert(offsetof(Ring, collected) == 77824 && offsetof(Ring, staging) == 86016);
#endif

/// Why a job has failed, in one word, because that is what a kernel can report without a lock.
struct Fault {
  enum class Kind : std::uint8_t {
    none,
    host_reported,   ///< the host library holds the reason
    bad_rank,        ///< `number` is the rank
    bad_address,     ///< `rank` is the target, and `number` is 0 or `kNotLive`
    ring_expired,    ///< the job's timeout passed while waiting for the proxy
    sync_expired,    ///< the job's timeout passed while waiting for `rank` in barrier `number`
    sync_peer_left,  ///< `rank` left the job instead of entering barrier `number`
    disagreed,       ///< ranks made different collective calls, and a kernel cannot go on from that
    abandoned,       ///< a kernel called `Device::abandon`
  };

  /// Set in the `number` of a barrier of any team but the world.
  static constexpr std::uint32_t kOtherTeam = 1U << 31;
  /// The address is in a heap, and the checking mode found it in no live allocation.
  static constexpr std::uint32_t kNotLive = 1;

  Kind kind;
  std::uint32_t rank;  ///< 24 bits
  std::uint32_t number;

  FARHEAP_ANYWHERE std::uint64_t pack() const {
    return bits(kind, 0) | bits(rank << 8, 0) | bits(number, 32);
  }
  FARHEAP_ANYWHERE static Fault unpack(std::uint64_t word) {
    return {field<Kind>(word, 0, 8), field<std::uint32_t>(word, 8, 24), field<std::uint32_t>(word, 32, 32)};
  }
};

}  // namespace farheap::impl
