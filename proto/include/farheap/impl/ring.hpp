// The memory that a rank shares with its daemon: a queue of commands, and the job's status word. Kernels
// compile this in, so any change to it needs a new `kLayoutVersion`.
#pragma once

#include "farheap/impl/commands.hpp"

namespace farheap::impl {

/// The sequence number of a command. Tickets count from 0, in the order in which producers reserve slots.
using Ticket = std::uint64_t;

/// A queue with many producers, and the daemon as its one consumer. A rank has one for its host threads, and
/// one for its kernels.
struct Ring {
  static constexpr std::uint64_t kSlots = 1024;
  static constexpr std::uint64_t kStagingBytes = 4096;

  /// Written by the daemon. The slots of tickets below `consumed` can be used again.
  alignas(128) Ticket consumed;
  /// Written by the daemon. Commands below `completed` have taken effect at their targets.
  Ticket completed;

  /// Written by the daemon. While it is not 0, a host producer rings the doorbell after publishing.
  alignas(128) std::uint64_t asleep;

  /// It is 0 until the job fails, and then a packed `Fault`. Every wait polls it. Kernels also use the status
  /// word of the host ring, and not that of their own ring.
  alignas(128) std::uint64_t status;
  /// Only the library uses this. While it is not 0, a failure handler has yet to return, and streams with a
  /// failed operation wait for it.
  std::uint64_t holds_streams;
  /// Only the library uses this. It is not 0 once the process is ending, and halted kernels are to exit.
  std::uint64_t ends_kernels;

  /// Written by the daemon, for the daemon that replaces it after a restart. Commands from `completed` up to
  /// here may have taken effect.
  alignas(128) Ticket taken;

  alignas(4096) Slot slots[kSlots];
  /// Written by the daemon. For each slot, it is one more than the last awaited ticket whose local buffer the
  /// daemon has finished with.
  Ticket answered[kSlots];
  /// Written by producers. For each slot, it is one more than the last ticket whose answer has been copied
  /// out of `staging`.
  Ticket collected[kSlots];
  /// A buffer for each slot, which holds the data of a staged put or get.
  unsigned char staging[kSlots][kStagingBytes];

  /// Returns the slot of a ticket.
  FARHEAP_ANYWHERE static constexpr std::uint64_t index(Ticket ticket) { return ticket % kSlots; }
  /// Returns the lap mark of a ticket. The first lap's mark is set, so a zeroed ring is empty.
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

/// Why a job has failed. It packs into one word, because a kernel can write that without a lock.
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
