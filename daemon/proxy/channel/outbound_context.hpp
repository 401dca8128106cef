// What the three parts of an outbound channel know about the job that the channel belongs to.
#pragma once

#include <cstdint>

#include "daemon/proxy/channel/ring_reader.hpp"
#include "daemon/proxy/deliver/local_rank.hpp"
#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

/// Everything that this refers to outlives the channel.
struct OutboundContext {
  RingReader& ring;   ///< The ring that the channel's commands come from.
  LocalRank& origin;  ///< The rank that owns the ring.
  BufferPool& pool;
  Lanes& lanes;
  std::uint32_t worker_index;  ///< The position of the target's worker in the job's layout.
  frame::Header header;        ///< The fields that all requests of the channel have in common.

  const WorkerAddress& target() const { return lanes.layout().workers[worker_index]; }
};

}  // namespace farheap::daemon
