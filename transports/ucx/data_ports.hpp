// Works around two problems that UCX's TCP has with a range of ports. UCX binds without SO_REUSEADDR, so a
// connection of the previous daemon would keep its port for a minute. And while every port of the range is
// taken, UCX tries for ever.
#pragma once

#include "transports/transport.hpp"

namespace farheap::ucx {

/// Throws if no port of the range is free. Call this before creating a UCX worker.
void require_free_port(const TransportRequest& request);

/// Makes connections to this process's ports in the range end with a reset, which leaves no TIME_WAIT state.
/// Call this after creating a UCX worker.
void avoid_time_wait(const TransportRequest& request);

}  // namespace farheap::ucx
