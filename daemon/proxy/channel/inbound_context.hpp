// What the parts of an inbound channel know about the job that the channel belongs to.
#pragma once

#include <span>

#include "daemon/proxy/deliver/local_rank.hpp"
#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

/// Everything that this refers to outlives the channel.
struct InboundContext {
  std::span<LocalRank> ranks;  ///< The job's ranks on this worker, in ascending order.
  BufferPool& pool;
  Lanes& lanes;
  const WorkerAddress& origin;  ///< The worker that sends the channel's requests.
  frame::Header header;         ///< The fields that all replies of the channel have in common.
};

}  // namespace farheap::daemon
